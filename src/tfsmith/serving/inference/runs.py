"""One run of a signature for one request, as a job for a thread."""

import asyncio
import math
import time
from collections.abc import Callable

from tfsmith.runtime.capi import StatusError
from tfsmith.serving.inference import metrics
from tfsmith.serving.inference.callers import Caller
from tfsmith.serving.inference.metrics import Metrics
from tfsmith.serving.inference.signatures import Signature, Tensors

QUICK_SECONDS = 0.0003  # below this, a second thread costs more than it gains
SERIAL_SECONDS = 0.002  # below this, running a graph's ops side by side costs more than it gains
# TensorFlow keeps 1 kB for ever of each run that has a timeout and fails (`aborted_rendezs_` in
# local_rendezvous.h). So it is told the timeout only for a graph with a loop, and only until so
# many have failed. After that, a loop that does not end costs the worker, which starts afresh.
MAX_TIMED_FAILURES = 10_000


class Runner:
    """Chooses how the runtime runs each call. `clogged` says if some kernel is overdue."""

    def __init__(self, recorder: Metrics, clogged: Callable[[], bool]) -> None:
        self._graph_runs = recorder.series(metrics.GRAPH_RUNS)
        self._clogged = clogged
        self._timed_failures = 0

    def run(
        self, signature: Signature, feeds: Tensors, keys: tuple[str, ...], deadline: float
    ) -> Tensors:
        """Return the outputs. Call it in a thread, never on the event loop. Raises StatusError."""
        start = time.monotonic()
        could_overrun = signature.loops and deadline < math.inf
        if could_overrun and self._timed_failures < MAX_TIMED_FAILURES:
            try:
                outputs = signature.run(feeds, keys, deadline - start)
            except StatusError:
                self._timed_failures += 1
                raise
        else:
            # Overdue kernels may hold all of the runtime's own threads, but never this one.
            in_this_thread = signature.seconds < SERIAL_SECONDS or self._clogged()
            outputs = signature.run(feeds, keys, None, in_this_thread)

        seconds = time.monotonic() - start
        if signature.seconds:
            # The estimate rises slowly, since the system holds up a single call now and then.
            signature.seconds = min(seconds, signature.seconds * 1.2)
        else:
            signature.seconds = seconds
        self._graph_runs.observe(seconds * 1e6)
        return outputs


class Request:
    """A request's inputs, and the future for its outputs. A thread fills in `outcome`."""

    __slots__ = ("answer", "caller", "feeds", "outcome", "queued", "rows")

    def __init__(self, feeds: Tensors, caller: Caller, rows: int = 0) -> None:
        self.feeds = feeds
        self.caller = caller
        self.rows = rows
        self.answer: asyncio.Future[Tensors] = asyncio.get_running_loop().create_future()
        self.outcome: Tensors | Exception | None = None
        self.queued = time.monotonic()

    def is_wanted(self) -> bool:
        """Return whether its client still waits. If not, the outcome is the reason."""
        try:
            self.caller.check()
        except StatusError as error:
            self.outcome = metrics.as_status(error)
            return False
        return not self.answer.done()

    def resolve(self) -> None:
        """Give the client its outcome, on the event loop."""
        outcome = self.outcome
        self.outcome = None
        if outcome is None or self.answer.done():
            return
        if isinstance(outcome, Exception):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)


class SingleRun:
    """The job for a request that runs alone."""

    __slots__ = ("_keys", "_request", "_runner", "_signature", "deadline", "quick")

    def __init__(
        self, runner: Runner, signature: Signature, keys: tuple[str, ...], request: Request
    ) -> None:
        self._runner = runner
        self._signature = signature
        self._keys = keys
        self._request = request
        self.quick = signature.seconds < QUICK_SECONDS
        self.deadline = request.caller.deadline

    def run(self) -> None:
        """Run it, unless its client has left."""
        request = self._request
        if not request.is_wanted():
            return
        try:
            outputs = self._runner.run(self._signature, request.feeds, self._keys, self.deadline)
            request.outcome = outputs
        except Exception as error:
            request.outcome = metrics.as_status(error)

    def finish(self) -> None:
        """Answer the client."""
        self._request.resolve()
