"""Merges requests along their first dimension, and gives each its own rows of the answer.

Only signatures that go row by row come here; see `merging`. A batch takes whatever requests arrive
before a thread is free to run it. It waits for more only if the owner has set a timeout.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Hashable
from typing import NamedTuple

from tfsmith.runtime.capi import Code, StatusError
from tfsmith.serving.inference import arrays, metrics
from tfsmith.serving.inference.arrays import Shapes
from tfsmith.serving.inference.callers import went_away
from tfsmith.serving.inference.merging import Merging, Padding
from tfsmith.serving.inference.metrics import Metrics
from tfsmith.serving.inference.paces import TINY_SECONDS
from tfsmith.serving.inference.refusals import invalid_input, overloaded, quoted
from tfsmith.serving.inference.runs import Outcome, Request, Runner, stuck_at
from tfsmith.serving.inference.signatures import Signature, Tensors
from tfsmith.serving.inference.threads import Lane

# The event loop's timers count whole milliseconds, so a thread does the end of a batch's wait.
THREAD_WAIT_SECONDS = 0.002


def rows_to_merge(merging: Merging, feeds: Tensors) -> int:
    """Return the number of rows that all inputs share, or 0 if the request must run alone."""
    rows = arrays.shared_rows(feeds)
    options = merging.options
    if options.max_request is None:
        if rows > options.max_size:
            return 0
    elif rows > options.max_request:
        fault = f"has {rows} rows, but max_batch_size is {options.max_request}"
        raise invalid_input(next(iter(feeds)), fault)
    return rows


class Queue(NamedTuple):
    """Where a request is merged, and the outputs that it asks for."""

    lane: Lane
    signature: Signature
    merging: Merging
    keys: tuple[str, ...]


class Batcher:
    """Gathers one worker's requests into batches. A padded batch has at most `max_bytes`."""

    def __init__(self, runner: Runner, recorder: Metrics, max_bytes: int) -> None:
        self.runner = runner
        self.recorder = recorder
        self.lock = threading.Lock()
        """Guards `open`, the batches in it, and each signature's count of queued rows."""
        self.open: dict[Hashable, Batch] = {}
        self._max_bytes = max_bytes

    def add(
        self,
        lane: Lane,
        signature: Signature,
        merging: Merging,
        keys: tuple[str, ...],
        request: Request,
    ) -> None:
        """Queue a request, in pieces if it does not fit in a batch. Raises StatusError."""
        size = merging.options.max_size
        capacity = merging.options.max_batches * size
        if merging.queued_rows and merging.queued_rows + request.rows > capacity:
            raise overloaded(f"the batching queue of signature {quoted(signature.name)} is full")
        if request.rows <= size:
            self._join(lane, signature, merging, keys, request, merging.can_pad(request.feeds))
            return
        for piece in _Split(request, size).pieces:
            self._join(lane, signature, merging, keys, piece, may_pad=False)

    def _join(
        self,
        lane: Lane,
        signature: Signature,
        merging: Merging,
        keys: tuple[str, ...],
        request: Request,
        may_pad: bool,
    ) -> None:
        shapes = tuple([array.shape[1:] for array in request.feeds.values()])
        # Requests of one kind can share a batch. With padding, only their ranks must agree.
        kind = (signature, keys, tuple(map(len, shapes)) if may_pad else shapes)
        with self.lock:
            batch = self.open.get(kind)
            if batch and not batch.has_room(request, shapes, self._max_bytes):
                batch.close()
                batch = None
            if not batch:
                batch = Batch(self, kind, Queue(lane, signature, merging, keys), shapes)
                self.open[kind] = batch
            batch.add(request, shapes)


class _Split:
    """Holds a request as `pieces` of at most `size` rows, and joins their outputs."""

    def __init__(self, whole: Request, size: int) -> None:
        self.pieces: list[Request] = []
        self._whole = whole
        self._outputs: dict[Request, Tensors] = {}
        whole.holder = self
        for start in range(0, whole.rows, size):
            piece = Request(arrays.rows(whole.feeds, start, size), whole.caller, self._ended)
            piece.rows = min(size, whole.rows - start)
            self.pieces.append(piece)

    def withdraw(self, request: Request) -> None:
        for piece in self.pieces:
            piece.abandon(went_away())

    def _ended(self, piece: Request, outcome: Outcome) -> None:
        if isinstance(outcome, StatusError):
            self._whole.abandon(outcome)
            return
        self._outputs[piece] = outcome
        if len(self._outputs) == len(self.pieces):
            self._whole.end(self._joined())

    def _joined(self) -> Outcome:
        try:
            return arrays.joined([self._outputs[piece] for piece in self.pieces])
        except ValueError:
            reason = "the request was split into batches whose outputs differ in shape"
            return StatusError(Code.FAILED_PRECONDITION, reason)


class Batch:
    """Requests that run together. `shapes` has each input's largest shape for one row."""

    def __init__(self, batcher: Batcher, kind: Hashable, queue: Queue, shapes: Shapes) -> None:
        self._batcher = batcher
        self._kind = kind
        self._lane = queue.lane
        self._signature = queue.signature
        self._merging = queue.merging
        self._keys = queue.keys
        self._shapes = shapes
        self._requests: list[Request] = []
        self._rows = 0
        self._sizes: list[tuple[int, int]] = []  # of each run: its rows, without and with filler
        self._uneven = False
        self._started = 0.0
        self.quick = queue.signature.seconds < TINY_SECONDS
        self._deadline = 0.0
        wait = queue.merging.options.wait_seconds
        self._due = time.monotonic() + wait
        self._full = threading.Event() if wait else None
        self._timer = None
        if wait > THREAD_WAIT_SECONDS:
            early = wait - THREAD_WAIT_SECONDS
            self._timer = asyncio.get_running_loop().call_later(early, self._submit)
        else:
            self._lane.submit(self)

    def has_room(self, request: Request, shapes: Shapes, max_bytes: int) -> bool:
        """Return whether a request fits, counting the padding that it would bring."""
        rows = self._rows + request.rows
        if rows > self._merging.options.max_size:
            return False
        if shapes == self._shapes and not self._uneven:
            return True
        inputs = zip(arrays.widest(self._shapes, shapes), request.feeds.values(), strict=True)
        row_bytes = sum(math.prod(shape) * array.itemsize for shape, array in inputs)
        return rows * row_bytes <= max_bytes

    def add(self, request: Request, shapes: Shapes) -> None:
        """Take a request. The caller holds the batcher's lock."""
        self._requests.append(request)
        request.holder = self
        self._rows += request.rows
        self._merging.queued_rows += request.rows
        if request.caller.deadline > self._deadline:
            self._deadline = request.caller.deadline
        if shapes != self._shapes:
            self._shapes = arrays.widest(self._shapes, shapes)
            self._uneven = True
        if self._rows == self._merging.options.max_size:
            self.close()

    def withdraw(self, request: Request) -> None:
        """Let go of a request, unless the batch has started. With none left, leave the queue."""
        with self._batcher.lock:
            if self._started:
                return
            self._requests.remove(request)
            self._rows -= request.rows
            self._merging.queued_rows -= request.rows
            if not self._requests and self._batcher.open.get(self._kind) is self:
                self.close()
        if not self._requests:
            self._lane.withdraw(self)

    def stuck_at(self) -> float:
        """Return when to give up hope that it ends."""
        if not self._started:
            return math.inf
        left_at = max((request.left_at for request in self._requests), default=math.inf)
        return stuck_at(self._signature, left_at)

    def close(self) -> None:
        """Take no more requests, and stop waiting. The caller holds the batcher's lock."""
        del self._batcher.open[self._kind]
        if self._full:
            self._full.set()
        if self._timer:
            self._timer.cancel()
            self._submit()

    def _submit(self) -> None:
        self._timer = None
        self._lane.submit(self)

    def is_tiny(self) -> bool:
        """Return whether it is sure to end sooner than a thread would wake."""
        if self._full or self._uneven or not (self._signature.is_steady and self._requests):
            return False
        row = arrays.rows(self._requests[0].feeds, 0, 1)
        costs = self._signature.costs_of(row, self._allowed_size(self._rows))
        return costs.may_be_tiny(len(self._requests))

    def run(self) -> None:
        """Run all of its requests."""
        if self._full:
            self._full.wait(self._due - time.monotonic())
        with self._batcher.lock:
            if self._batcher.open.get(self._kind) is self:
                del self._batcher.open[self._kind]
            self._merging.queued_rows -= self._rows
            self._started = time.monotonic()
        self._answer(self._requests)

    def finish(self) -> None:
        """Answer the clients, and record the batch."""
        series = self._batcher.recorder.series
        queuing = series(metrics.QUEUING)
        for request in self._requests:
            queuing.observe((self._started - request.queued) * 1e6)
            request.end(request.outcome)
        for rows, size in self._sizes:
            series(metrics.BATCH_ROWS).observe(rows)
            series(metrics.BATCH_SIZES).observe(size)

    def _answer(self, requests: list[Request]) -> None:
        requests = [request for request in requests if request.is_wanted()]
        if not requests:
            return
        try:
            self._run_together(requests)
            return
        except Exception as error:
            if len(requests) == 1:
                requests[0].outcome = metrics.as_status(error)
                return
        # One bad request must not fail the others, nor show them its values in an error.
        half = len(requests) // 2
        self._answer(requests[:half])
        self._answer(requests[half:])

    def _run_together(self, requests: list[Request]) -> None:
        parts = [request.feeds for request in requests]
        is_padded = self._uneven and len(parts) > 1
        if is_padded:
            parts = [arrays.padded(part, self._shapes) for part in parts]
        rows = sum(request.rows for request in requests)
        size = self._allowed_size(rows)
        if size > rows:
            filler = arrays.rows(parts[0], 0, 1)
            parts += [filler] * (size - rows)
        self._sizes.append((rows, size))

        outputs = self._run_graph(arrays.joined(parts))
        if len(parts) == 1:
            requests[0].outcome = outputs
        elif all(array.shape[:1] == (size,) for array in outputs.values()):
            crops = is_padded and self._merging.padding is Padding.CROPPED
            _share_out(outputs, requests, crops=crops)
        else:
            _stop_merging(self._signature)
            for request in requests:
                request.outcome = self._run_graph(request.feeds)

    def _allowed_size(self, rows: int) -> int:
        for size in self._merging.options.allowed_sizes:
            if size >= rows:
                return size
        return rows

    def _run_graph(self, feeds: Tensors) -> Tensors:
        return self._batcher.runner.run(
            self._lane, self._signature, feeds, self._keys, self._deadline
        )


def _share_out(outputs: Tensors, requests: list[Request], *, crops: bool) -> None:
    start = 0
    for request in requests:
        own = arrays.rows(outputs, start, request.rows)
        if crops:
            own = arrays.cropped(own, request.feeds)
        request.outcome = own
        start += request.rows


def _stop_merging(signature: Signature) -> None:
    if signature.merging:
        signature.merging = None
        logging.getLogger("tfsmith").warning(
            "Signature %r of model %s is no longer merged: its outputs do not have one row for "
            "each row of its inputs.",
            signature.name,
            signature.model,
        )
