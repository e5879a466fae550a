"""One unary gRPC call: it is admitted, read and answered, and then counted and logged."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
import msgspec

from tfsmith.runtime.capi import Code, StatusError
from tfsmith.serving import protos
from tfsmith.serving.inference import metrics
from tfsmith.serving.inference.callers import Caller
from tfsmith.serving.inference.service import Service
from tfsmith.serving.rpc import methods
from tfsmith.serving.rpc.endings import LARGE_REQUEST_BYTES, Ending
from tfsmith.serving.rpc.reads import Reads

MAX_DETAILS = 2000  # bytes; a status travels escaped in a header, of which clients take 8 KiB
_CODES = {code.value[0]: code for code in grpc.StatusCode}


class Unary(msgspec.Struct, frozen=True):
    """A method that takes one request, and gives one response.

    One that runs a model is `counted_as` a name in the metrics, and its request's bytes count
    against the worker's limit.
    """

    service: str
    name: str
    answer: Callable[[Any, Caller], Awaitable[Any]]
    counted_as: str | None = None
    needs_models: bool = True

    def handler(self, worker: Service, reads: Reads, ending: Ending) -> Any:
        """Return gRPC's handler. It takes the request as a stream, so a late one can be refused."""
        return grpc.stream_unary_rpc_method_handler(_Handler(self, worker, reads, ending).handle)


class _Handler:
    def __init__(self, method: Unary, service: Service, reads: Reads, ending: Ending) -> None:
        self._method = method
        self._reads = reads
        self._ending = ending
        self._service = service
        self._path = f"/{method.service}/{method.name}"
        self._request_class = protos.request_of(method.service, method.name)

    async def handle(self, _: object, context: Any) -> Any:
        start = time.monotonic()
        self._ending.last_call = start
        if self._ending.successor:
            return await self._pass_on(context, start)
        scheduler = self._service.scheduler
        runs_model = self._method.counted_as is not None
        caller = Caller()
        model = ""
        held = 0
        code = Code.CANCELLED
        try:
            if runs_model:
                scheduler.expect(model, 0)
            body = await self._reads.read(context, start)
            size = len(body)
            if size > LARGE_REQUEST_BYTES:
                self._ending.large_request.set()
            if runs_model:
                scheduler.hold(model, size)
                held = size
            request = await methods.convert(size, methods.parse, self._request_class, body)
            del body
            if runs_model:  # only now is it known whose the bytes are
                scheduler.release(model, held)
                held = 0
                model = _model(request)
                scheduler.hold(model, size)
                held = size
            _set_deadline(caller, context)
            if self._method.needs_models and not self._service.published.is_set():
                await self._service.wait_for_models(caller)
            response = await self._method.answer(request, caller)
            if self._service.draining:
                await self._ending.hold_reply()
            code = Code.OK
            return response.SerializeToString()
        except Exception as error:
            code = _fail(context, metrics.as_status(error))
            return b""
        finally:
            scheduler.release(model, held)
            self._record(context, model, caller, code, start)

    async def _pass_on(self, context: Any, start: float) -> bytes:
        """Return the answer of the worker that has replaced this one, which counts the call."""
        try:
            body = await self._reads.read(context, start)
            response = await self._ending.pass_on(self._path, body, context.time_remaining())
            await self._ending.hold_reply()
            return response
        except StatusError as error:
            _fail(context, error)
            return b""

    def _record(self, context: Any, model: str, caller: Caller, code: Code, start: float) -> None:
        service = self._service
        if self._method.counted_as:
            service.record(model, caller.version, "grpc", self._method.counted_as, code, start)
        if service.access_log:
            service.log(context.peer(), f"{self._path} {model}".strip(), code.name, start)


def _model(request: Any) -> str:
    """Return the model that a request names. For MultiInference, it is the first task's."""
    if not hasattr(request, "tasks"):
        return str(request.model_spec.name)
    if request.tasks:
        return str(request.tasks[0].model_spec.name)
    return ""


def _set_deadline(caller: Caller, context: Any) -> None:
    seconds = context.time_remaining()
    if seconds is not None:
        caller.deadline = time.monotonic() + seconds


def _fail(context: Any, error: StatusError) -> Code:
    """Give the client an error, and return its code."""
    context.set_code(_CODES[error.code])
    context.set_details(error.message.encode()[:MAX_DETAILS].decode(errors="ignore"))
    return error.code
