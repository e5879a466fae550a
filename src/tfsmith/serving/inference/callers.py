"""The client that waits for an answer, and the timer that ends its wait."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

import msgspec

from tfsmith.runtime.capi import Code, StatusError


def _never() -> bool:
    return False


class Caller(msgspec.Struct):
    """A client. It waits until `deadline`, by `time.monotonic`, or until `gone` returns True.

    `version` is filled in with the version that answers it, for the metrics.
    """

    deadline: float = math.inf
    gone: Callable[[], bool] = _never
    version: str = ""

    def check(self) -> None:
        """Raise StatusError if the client no longer waits."""
        if self.gone():
            raise StatusError(Code.CANCELLED, "the client went away")
        if self.deadline <= time.monotonic():
            raise too_late()


def too_late() -> StatusError:
    """Return the error for a deadline that has passed."""
    return StatusError(Code.DEADLINE_EXCEEDED, "the model did not answer in time")


class Deadlines:
    """Fails futures at their deadlines. It has one timer, as one for each request is too slow."""

    def __init__(self) -> None:
        self.waiting: dict[asyncio.Future[Any], float] = {}
        self._next = math.inf
        self._timer: asyncio.Handle | None = None

    def add(self, answer: "asyncio.Future[Any]", deadline: float) -> None:
        """Watch a future, until the caller deletes it from `waiting`."""
        self.waiting[answer] = deadline
        if deadline < self._next:
            self._set_timer(deadline)

    def _set_timer(self, deadline: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._next = deadline
        seconds = max(deadline - time.monotonic(), 0.001)
        self._timer = asyncio.get_running_loop().call_later(seconds, self._expire)

    def _expire(self) -> None:
        now = time.monotonic()
        self._next = math.inf
        for answer, deadline in self.waiting.items():
            if deadline <= now and not answer.done():
                answer.set_exception(too_late())
        later = [deadline for deadline in self.waiting.values() if now < deadline < math.inf]
        if later:
            self._set_timer(min(later))
