"""Learns from a signature's own calls how many threads each should get."""

import enum
import math
from collections.abc import Sequence

from tfsmith.models.formats.tuning import Threads

TRIES = 3  # of each pace, before the times decide; the first of them makes the kernels
RETRY_EVERY = 100  # calls, since the system can have held up all of those tries
WORTH_RETRYING = 2  # times the best pace's seconds
WORTH_MORE_THREADS = 0.9  # of the seconds with fewer
LARGE_SECONDS = 0.02  # a call that takes longer is given every core, and no other pace is tried
TINY_SECONDS = 0.0001  # a call that takes less is not worth the waking of a thread
MOST_TINY_REQUESTS = 4  # a batch may take that long for each of so many
# In a thread, a call also waits for the interpreter's lock. So one of this time may be tiny too.
MAYBE_TINY_SECONDS = 0.002


class Pace(enum.IntEnum):
    """The threads that a call runs on."""

    ALONE = 0
    """Only the thread that makes the call."""
    IN_TURN = 1
    """One op at a time, which may use every core."""
    POOLED = 2
    """The runtime's own pools, which also run several ops at once."""


def allowed(paces: Sequence[Pace], threads: Threads) -> Sequence[Pace]:
    """Return those of an engine's paces that a tuning leaves."""
    return {"measured": paces, "one": paces[:1], "all": paces[-1:]}[threads]


class Costs:
    """The seconds that calls of about one size take, at each of these paces, fewest threads first.

    `expected` is the time of the next call, or infinity while there has been none.
    """

    __slots__ = (
        "_best",
        "_calls",
        "_crowded_calls",
        "_paces",
        "_seconds",
        "_to_try",
        "_unshared",
        "expected",
    )

    def __init__(self, paces: Sequence[Pace]) -> None:
        self.expected = math.inf
        self._paces = paces
        self._best = paces[-1]
        self._seconds: dict[Pace, float] = {}
        self._to_try = [pace for pace in paces for _ in range(TRIES)]
        self._calls = 0
        self._crowded_calls = 0
        self._unshared: float | None = None  # the seconds of a call with no other thread awake

    def may_be_tiny(self, requests: int = 1) -> bool:
        """Return whether a call for so many requests is tiny, or is short and worth finding out."""
        if self._unshared is None:
            return self.expected < MAYBE_TINY_SECONDS
        return self._unshared < TINY_SECONDS * min(requests, MOST_TINY_REQUESTS)

    def record_crowded(self, seconds: float) -> None:
        """Take the time of a call among many, which only says that it takes no longer."""
        self.expected = min(self.expected, seconds)
        self._crowded_calls += 1
        if self._crowded_calls % RETRY_EVERY == 0:  # or a slow moment would last as the crowd does
            self._unshared = None

    def record_unshared(self, seconds: float) -> None:
        """Take the time of a call that had the process to itself."""
        self._unshared = _estimate(self._unshared or TINY_SECONDS / 2, seconds)

    def next_pace(self) -> Pace:
        """Return the pace for a call that has the machine to itself. Any thread may call this."""
        self._calls += 1
        if self._calls % RETRY_EVERY == 0:
            self._choose()
            self._unshared = None
            self._to_try = self._worth_retrying()
        if not self._to_try or self.expected > LARGE_SECONDS:
            return self._best
        return next(iter(self._to_try[-1:]), self._best)

    def record(self, pace: Pace, seconds: float) -> None:
        """Take the time of a call."""
        estimate = _estimate(self._seconds.get(pace, seconds), seconds)
        self._seconds[pace] = estimate
        if pace is self._best:
            self.expected = estimate
        if self._to_try[-1:] == [pace]:
            self._to_try = self._to_try[:-1]
            self._choose()

    def _choose(self) -> None:
        best = None
        least = math.inf
        for pace in self._paces:
            seconds = self._seconds.get(pace, math.inf)
            if seconds < least * WORTH_MORE_THREADS:
                best = pace
                least = seconds
        if best is not None:
            self._best = best
            self.expected = least

    def _worth_retrying(self) -> list[Pace]:
        most = WORTH_RETRYING * self.expected
        others = [pace for pace in self._paces if pace is not self._best]
        return [pace for pace in others if self._seconds.get(pace, 0) < most]


def _estimate(before: float, seconds: float) -> float:
    """It rises slowly, since the system holds up a single call now and then."""
    return min(seconds, before * 1.2)
