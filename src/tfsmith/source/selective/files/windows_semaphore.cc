// nsync's binary semaphore on WaitOnAddress, as it is on a futex for Linux. It is linked in place of
// the portable one, which wakes a thread while it holds a mutex that this thread then waits for.
#undef _WIN32_WINNT
#define _WIN32_WINNT 0x0A00
#include <windows.h>

#include <atomic>
#include <cerrno>

#include "nsync_time.h"

namespace nsync {

struct nsync_semaphore_s_ {
  std::atomic<int> is_set;
};

void nsync_mu_semaphore_init(nsync_semaphore_s_* semaphore) { semaphore->is_set = 0; }

int nsync_mu_semaphore_p_with_deadline(nsync_semaphore_s_* semaphore, nsync_time deadline) {
  int unset = 0;
  while (!semaphore->is_set.exchange(0)) {
    DWORD milliseconds = INFINITE;
    if (nsync_time_cmp(deadline, nsync_time_no_deadline) != 0) {
      const nsync_time now = nsync_time_now();
      if (nsync_time_cmp(deadline, now) <= 0) return ETIMEDOUT;
      const nsync_time left = nsync_time_sub(deadline, now);
      milliseconds = NSYNC_TIME_SEC(left) > 0 ? 1000 : NSYNC_TIME_NSEC(left) / 1000000 + 1;
    }
    WaitOnAddress(&semaphore->is_set, &unset, sizeof unset, milliseconds);
  }
  return 0;
}

void nsync_mu_semaphore_p(nsync_semaphore_s_* semaphore) {
  nsync_mu_semaphore_p_with_deadline(semaphore, nsync_time_no_deadline);
}

void nsync_mu_semaphore_v(nsync_semaphore_s_* semaphore) {
  semaphore->is_set = 1;
  WakeByAddressSingle(&semaphore->is_set);
}

}  // namespace nsync
