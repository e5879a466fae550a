"""One run of a signature for one request, as a job for a thread."""

import math
import time
from collections.abc import Callable
from typing import Protocol

from tfsmith.runtime.capi import StatusError
from tfsmith.serving.inference import metrics
from tfsmith.serving.inference.callers import Caller
from tfsmith.serving.inference.metrics import Metrics
from tfsmith.serving.inference.paces import TINY_SECONDS, Pace
from tfsmith.serving.inference.signatures import Signature, Tensors
from tfsmith.serving.inference.threads import Lane, Threads

# TensorFlow keeps 1 kB for ever of each run that has a timeout and fails (`aborted_rendezs_` in
# local_rendezvous.h). So it is told the timeout only for a graph with a loop, and only until so
# many have failed. After that, a loop that does not end costs the worker, which starts afresh.
MAX_TIMED_FAILURES = 10_000
# A call that nobody waits for gets this long to end, and twice its signature's longest call.
STUCK_SECONDS = 10

Outcome = Tensors | StatusError


class Runner:
    """Chooses how the engine runs each call. With `crowd` calls at once, each gets one thread."""

    def __init__(self, recorder: Metrics, threads: Threads, crowd: int) -> None:
        self._graph_runs = recorder.series(metrics.GRAPH_RUNS)
        self._threads = threads
        self._crowd = crowd
        self._timed_failures = 0

    def run(
        self,
        lane: Lane,
        signature: Signature,
        feeds: Tensors,
        keys: tuple[str, ...],
        deadline: float,
    ) -> Tensors:
        """Return the outputs. Only a tiny job calls this on the event loop. Raises StatusError."""
        start = time.monotonic()
        if not self._threads.awake:  # this is the event loop
            outputs = signature.run(feeds, keys, signature.paces[0])
            seconds = time.monotonic() - start
            signature.costs_of(feeds).record_unshared(seconds)
            self._graph_runs.observe(seconds * 1e6)
            return outputs
        # Abandoned loops may hold all the threads on which a run with a timeout would have to go.
        could_overrun = signature.loops and deadline < math.inf and not lane.abandoned()
        if could_overrun and self._timed_failures < MAX_TIMED_FAILURES:
            try:
                outputs = signature.run(feeds, keys, Pace.POOLED, deadline - start)
            except StatusError:
                self._timed_failures += 1
                raise
        elif len(lane.waiting) + len(self._threads.awake) >= self._crowd:
            outputs = signature.run(feeds, keys, signature.paces[0])
            signature.costs_of(feeds).record_crowded(time.monotonic() - start)
        else:
            outputs = self._run_uncrowded(lane, signature, feeds, keys)

        seconds = time.monotonic() - start
        # The estimate rises slowly, since the system holds up a single call now and then.
        signature.seconds = min(seconds, signature.seconds * 1.2 or seconds)
        if seconds > signature.longest:
            signature.longest = seconds
        self._graph_runs.observe(seconds * 1e6)
        return outputs

    def _run_uncrowded(
        self, lane: Lane, signature: Signature, feeds: Tensors, keys: tuple[str, ...]
    ) -> Tensors:
        costs = signature.costs_of(feeds)
        pace = costs.next_pace()
        # Other calls may hold all of the runtime's own threads, but never this one.
        if pace is Pace.POOLED and (lane.abandoned() or self._threads.are_busy_beside(lane.model)):
            return signature.run(feeds, keys, Pace.IN_TURN)
        start = time.monotonic()
        outputs = signature.run(feeds, keys, pace)
        costs.record(pace, time.monotonic() - start)
        return outputs


def stuck_at(signature: Signature, left_at: float) -> float:
    """Return when a call counts as stuck, given when its last client left."""
    return left_at + STUCK_SECONDS + 2 * signature.longest


class Holder(Protocol):
    """A job in which a request waits."""

    def withdraw(self, request: "Request") -> None:
        """Let go of a request, unless it is running."""


class Request:
    """A request's inputs. A thread fills in `outcome`, which `on_end` gets on the event loop.

    `holder` is set until it is answered. `left_at` is when its client stopped waiting.
    """

    __slots__ = ("_on_end", "caller", "feeds", "holder", "left_at", "outcome", "queued", "rows")

    def __init__(
        self, feeds: Tensors, caller: Caller, on_end: Callable[["Request", Outcome], None]
    ) -> None:
        self.feeds = feeds
        self.caller = caller
        self.rows = 0
        self.outcome: Outcome | None = None
        self.queued = time.monotonic()
        self.left_at = math.inf
        self.holder: Holder | None = None
        self._on_end: Callable[[Request, Outcome], None] | None = on_end

    def abandon(self, reason: StatusError) -> None:
        """End it, and take it out of its queue if it waits there, so that its memory is freed."""
        holder = self.holder
        self.left_at = time.monotonic()
        self.end(reason)
        if holder:
            holder.withdraw(self)

    def is_wanted(self) -> bool:
        """Return whether its client still waits. If not, the outcome is the reason."""
        try:
            self.caller.check()
        except StatusError as error:
            self.outcome = metrics.as_status(error)
            return False
        return self._on_end is not None

    def end(self, outcome: Outcome | None) -> None:
        """Give the client an outcome, unless it has had one."""
        on_end = self._on_end
        self._on_end = None
        self.outcome = None
        self.holder = None
        if on_end and outcome is not None:
            on_end(self, outcome)


class SingleRun:
    """The job for a request that runs alone."""

    __slots__ = ("_keys", "_lane", "_request", "_runner", "_signature", "quick")

    def __init__(
        self,
        runner: Runner,
        lane: Lane,
        signature: Signature,
        keys: tuple[str, ...],
        request: Request,
    ) -> None:
        self._runner = runner
        self._lane = lane
        self._signature = signature
        self._keys = keys
        self._request = request
        self.quick = signature.seconds < TINY_SECONDS
        request.holder = self

    def is_tiny(self) -> bool:
        """Return whether it is sure to end sooner than a thread would wake."""
        signature = self._signature
        return signature.is_steady and signature.costs_of(self._request.feeds).may_be_tiny()

    def run(self) -> None:
        """Run it, unless its client has left."""
        request = self._request
        if not request.is_wanted():
            return
        try:
            request.outcome = self._runner.run(
                self._lane, self._signature, request.feeds, self._keys, request.caller.deadline
            )
        except Exception as error:
            request.outcome = metrics.as_status(error)

    def finish(self) -> None:
        """Answer the client."""
        self._request.end(self._request.outcome)

    def stuck_at(self) -> float:
        """Return when to give up hope that it ends."""
        return stuck_at(self._signature, self._request.left_at)

    def withdraw(self, request: Request) -> None:
        """Leave the queue."""
        self._lane.withdraw(self)
