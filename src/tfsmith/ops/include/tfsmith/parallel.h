// parallel_for. The C API does not lend TensorFlow's thread pool, so a library has its own.
#pragma once

#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include "detail/api.h"

namespace tfsmith {

// How many threads a parallel_for uses: TF_NUM_INTRAOP_THREADS, or the CPUs that it may run on.
TFSMITH_LOCAL inline int thread_count() {
  static const int count = [] {
    const char* chosen = std::getenv("TF_NUM_INTRAOP_THREADS");
    if (chosen && std::atoi(chosen) > 0) return std::atoi(chosen);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
    const int cpus = int(std::thread::hardware_concurrency());
    return cpus ? cpus : 1;
  }();
  return count;
}

namespace detail {

// Callers work on their own jobs, and idle threads help. So a nested call cannot deadlock, and a
// job still ends where no thread could be started.
class Pool {
 public:
  struct Job {
    void (*call)(const void* body, int64_t begin, int64_t end);
    const void* body;
    int64_t count, step;
    int64_t taken = 0;
    int running = 0;
    std::exception_ptr error = nullptr;
    Job* next = nullptr;
  };

  // Never destroyed: its threads may outlast the library's destructors.
  TFSMITH_LOCAL static Pool& shared() {
    static Pool& pool = *new Pool;
    return pool;
  }

  void run(Job& job) {
    std::unique_lock<std::mutex> lock(mutex_);
    job.next = jobs_;
    jobs_ = &job;
    posted_.notify_all();
    while (job.taken < job.count) work(job, lock);
    finished_.wait(lock, [&] { return job.running == 0; });
    Job** link = &jobs_;
    while (*link != &job) link = &(*link)->next;
    *link = job.next;
    if (job.error) std::rethrow_exception(job.error);
  }

 private:
  Pool() {
    try {
      for (int i = 1; i < thread_count(); ++i) std::thread([this] { help(); }).detach();
    } catch (const std::system_error&) {
      // The system allows no more threads. Those that started will do.
    }
  }

  void help() {
    std::unique_lock<std::mutex> lock(mutex_);
    for (;;) {
      Job* job = jobs_;
      while (job && job->taken == job->count) job = job->next;
      if (job) {
        work(*job, lock);
      } else {
        posted_.wait(lock);
      }
    }
  }

  void work(Job& job, std::unique_lock<std::mutex>& lock) {
    const int64_t begin = job.taken;
    const bool is_last = job.count - begin <= job.step;
    const int64_t end = is_last ? job.count : begin + job.step;
    job.taken = end;
    ++job.running;
    lock.unlock();
    std::exception_ptr error;
    try {
      job.call(job.body, begin, end);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error && !job.error) {
      job.error = error;
      job.taken = job.count;
    }
    --job.running;
    if (job.running == 0 && job.taken == job.count) finished_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  Job* jobs_ = nullptr;
};

}  // namespace detail

// Calls body(begin, end) on ranges that together cover [0, count), and returns when all have.
//
// `grain` is the fewest items that are worth waking a thread for: some 20 microseconds of work.
// If a body throws, no more ranges start, and the first exception is thrown here.
template <typename Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count <= 0) return;
  if (count <= grain || thread_count() == 1) {
    static_cast<void>(body(int64_t(0), count));
    return;
  }
  // Several ranges a thread, so that a slow one does not hold up the rest.
  const int64_t share = (count - 1) / (4 * int64_t(thread_count())) + 1;
  const auto call = [](const void* erased, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(erased))(begin, end);
  };
  detail::Pool::Job job{call, &body, count, share > grain ? share : grain};
  detail::Pool::shared().run(job);
}

}  // namespace tfsmith
