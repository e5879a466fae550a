"""The threads that run kernels. No kernel ever runs on the event loop.

Waking a thread costs about as much as running a small model. So one thread works through a queue
of quick jobs, and more are woken only for slow ones.
"""

import asyncio
import threading
import time
from collections import deque
from typing import Protocol

PATIENCE_SECONDS = 0.002  # how long a job that was expected to be quick may hold up the queue
MAX_OVERDUE = 32  # threads that may be added for those whose kernels ignore a deadline


class Job(Protocol):
    """Work for a thread. `deadline` is when its last client stops waiting."""

    quick: bool
    deadline: float

    def run(self) -> None:
        """Do the work, in a thread. It must not raise."""

    def finish(self) -> None:
        """Hand out the results, on the event loop."""


class _Thread:
    def __init__(self) -> None:
        self.job: Job | None = None
        self.free_by = 0.0  # until then, it is expected to come back for the next job
        self.bell = threading.Lock()  # released to wake it
        self.bell.acquire()


class Threads:
    """Runs up to `count` jobs at once. Its methods are for the event loop's thread."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._waiting: deque[Job] = deque()
        self._finished: deque[Job] = deque()
        self._awake: list[_Thread] = []
        self._asleep: list[_Thread] = []
        # Each says that its call is already scheduled on the event loop.
        self._will_dispatch = False
        self._will_recheck = False
        self._will_deliver = False

    def submit(self, job: Job) -> None:
        """Queue a job. It starts after the other requests that arrived with it have been read."""
        self._waiting.append(job)
        if not self._will_dispatch:
            self._will_dispatch = True
            self._loop.call_soon(self._dispatch)

    def overdue(self) -> int:
        """Return how many jobs are past their deadlines. Only the process's end stops them."""
        now = time.monotonic()
        jobs = [thread.job for thread in self._awake.copy()]  # other threads change the list
        return sum(job.deadline < now for job in jobs if job)

    def _dispatch(self) -> None:
        self._will_dispatch = False
        if not self._waiting:
            return
        now = time.monotonic()
        with self._lock:
            # A thread that is awake with no job is about to take one.
            spoken_for = sum(not thread.job for thread in self._awake)
            for index in range(spoken_for, len(self._waiting)):
                one_is_free_soon = any(thread.free_by > now for thread in self._awake)
                if one_is_free_soon or not self._has_room():
                    break
                is_quick = self._waiting[index].quick
                self._wake(free_by=now + PATIENCE_SECONDS if is_quick else 0)
        if not self._will_recheck:
            self._will_recheck = True
            self._loop.call_later(PATIENCE_SECONDS, self._recheck)

    def _recheck(self) -> None:
        self._will_recheck = False
        self._dispatch()

    def _has_room(self) -> bool:
        extra = len(self._awake) - self._count
        return extra < 0 or extra < min(self.overdue(), MAX_OVERDUE)

    def _wake(self, free_by: float) -> None:
        if self._asleep:
            thread = self._asleep.pop()
        else:
            thread = _Thread()
            threading.Thread(target=self._work, args=[thread], daemon=True).start()
        thread.free_by = free_by
        self._awake.append(thread)
        thread.bell.release()

    def _work(self, thread: _Thread) -> None:
        while True:
            thread.bell.acquire()
            while self._run_next(thread):
                pass

    def _run_next(self, thread: _Thread) -> bool:
        with self._lock:
            thread.job = None
            extra = len(self._awake) - self._count
            is_surplus = extra > 0 and extra > self.overdue()
            if not self._waiting or is_surplus:
                self._awake.remove(thread)
                self._asleep.append(thread)
                return False
            job = self._waiting.popleft()
            thread.job = job
            thread.free_by = time.monotonic() + PATIENCE_SECONDS if job.quick else 0
        job.run()
        self._finished.append(job)
        if not self._will_deliver:
            self._will_deliver = True
            self._loop.call_soon_threadsafe(self._deliver)
        return True

    def _deliver(self) -> None:
        self._will_deliver = False
        while self._finished:
            self._finished.popleft().finish()
