"""Admits requests, and hands each to a thread or to a batch."""

import asyncio
import time
from collections.abc import Collection

from tfsmith.serving.inference import batching, metrics
from tfsmith.serving.inference.callers import Caller, Deadlines
from tfsmith.serving.inference.metrics import Metrics
from tfsmith.serving.inference.refusals import overloaded
from tfsmith.serving.inference.runs import Request, Runner, SingleRun
from tfsmith.serving.inference.signatures import Signature, Tensors
from tfsmith.serving.inference.threads import Threads
from tfsmith.serving.options import Batching, Limits

# All requests that a worker holds may weigh as much as this many of the largest.
LARGEST_REQUESTS = 8


class Scheduler:
    """One worker's queue."""

    def __init__(
        self, limits: Limits, merging: Batching | None, cpus: int, recorder: Metrics
    ) -> None:
        self.limits = limits
        self._recorder = recorder
        self._bytes = 0
        self._deadlines = Deadlines()
        self._turn = asyncio.Lock()
        self._threads = Threads(max(4, 2 * cpus))
        self._runner = Runner(recorder, self.is_stuck)
        batch_threads = max(2, cpus)
        if merging and merging.threads:
            batch_threads = merging.threads
        self._batcher = batching.Batcher(
            Threads(batch_threads), self._runner, recorder, limits.request_bytes
        )

    def is_stuck(self) -> bool:
        """Return whether a kernel still runs after its deadline."""
        return bool(self._threads.overdue() or self._batcher.threads.overdue())

    def expect(self, size: int) -> None:
        """Raise StatusError if a request of so many bytes would not be admitted now."""
        if len(self._deadlines.waiting) >= self.limits.queue:
            raise overloaded(f"{self.limits.queue} requests are already waiting")
        if self._bytes + size > LARGEST_REQUESTS * self.limits.request_bytes:
            raise overloaded(f"{self._bytes >> 20} MiB of requests are already waiting")

    def hold(self, size: int) -> None:
        """Count bytes that a request holds, until `release`. Raises StatusError."""
        self.expect(size)
        self._bytes += size

    def release(self, size: int) -> None:
        """Undo `hold`."""
        self._bytes -= size

    async def pause(self, caller: Caller) -> None:
        """Let other clients be served, between two steps of a long job on the event loop.

        Long jobs take turns, so that many of them delay others no more than one does. Raises
        StatusError if the client no longer waits.
        """
        async with self._turn:
            await asyncio.sleep(0)
        caller.check()

    async def run(
        self,
        signature: Signature,
        given: Tensors,
        caller: Caller,
        wanted: Collection[str] = (),
        api: str = "Predict",
    ) -> Tensors:
        """Return the outputs of a request, or those that are `wanted`. Raises StatusError."""
        start = time.monotonic()
        feeds, fits = signature.complete(given)
        keys = signature.select(wanted) if wanted else signature.all_outputs
        self.expect(0)
        # The proof that rows are independent holds only for the shapes in the signature.
        merging = signature.merging
        rows = 0
        if merging and fits:
            rows = batching.rows_to_merge(merging, feeds)
        if merging and rows:
            answer = self._batcher.add(signature, merging, feeds, keys, caller, rows)
        else:
            request = Request(feeds, caller)
            answer = request.answer
            self._threads.submit(SingleRun(self._runner, signature, keys, request))
        self._deadlines.add(answer, caller.deadline)
        try:
            outputs = await answer
        finally:
            del self._deadlines.waiting[answer]
        series = self._recorder.series(metrics.RUNTIME, signature.model, api, "TF1", caller.version)
        series.observe((time.monotonic() - start) * 1e6)
        return outputs

    def count_examples(self, model: str, count: int) -> None:
        """Record how many examples a request has."""
        self._recorder.series(metrics.EXAMPLES, model).observe(count)
