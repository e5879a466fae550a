"""The REST API between HTTP and the routes: it admits a body, and turns a status into a reply."""

import asyncio
import math
import time
import zlib
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from tfsmith.runtime.capi import Code, StatusError
from tfsmith.serving.inference import metrics
from tfsmith.serving.inference.callers import went_away
from tfsmith.serving.inference.refusals import invalid, quoted
from tfsmith.serving.inference.runs import Outcome
from tfsmith.serving.inference.service import Service
from tfsmith.serving.inference.signatures import Signature, Tensors
from tfsmith.serving.options import Rest
from tfsmith.serving.rest import binary, replies, routes
from tfsmith.serving.rest.exchanges import JSON, PROTOBUF, Reply, Request, error_reply
from tfsmith.serving.rest.spools import Spool
from tfsmith.serving.rpc import methods
from tfsmith.serving.rpc.methods import Prediction

CORS = (
    b"access-control-allow-origin: *\r\n"
    b"access-control-allow-methods: POST, GET\r\n"
    b"access-control-allow-headers: Content-Type\r\n"
)
STEP_BYTES = 64 << 10  # bytes that are unpacked or written before other clients get a turn
UNCOUNTED_BYTES = 8 << 10  # of a small prediction, which no limit on bytes needs to count
# As in TensorFlow Serving's http_server.cc. The rest are 500.
HTTP_STATUS = {
    Code.CANCELLED: 499,
    Code.INVALID_ARGUMENT: 400,
    Code.DEADLINE_EXCEEDED: 504,
    Code.NOT_FOUND: 404,
    Code.ALREADY_EXISTS: 409,
    Code.PERMISSION_DENIED: 403,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.FAILED_PRECONDITION: 400,
    Code.ABORTED: 409,
    Code.OUT_OF_RANGE: 400,
    Code.UNIMPLEMENTED: 501,
    Code.UNAVAILABLE: 503,
    Code.UNAUTHENTICATED: 401,
}

Send = Callable[[Reply], None]
Content = tuple[bytes, list[bytes]]  # a reply's header lines, and its body
Later = Callable[[Request], Awaitable[Content]]  # makes a reply that takes more than one step


class TooLarge(StatusError):
    """A body over the limit. It is sent as 413, since its code's 429 invites another try."""

    def __init__(self, limit: int) -> None:
        advice = "send less, or raise --max-request-mb"
        super().__init__(
            Code.RESOURCE_EXHAUSTED, f"the request is over {limit >> 20} MiB; {advice}"
        )


class App:
    """All of one worker's HTTP routes."""

    def __init__(self, service: Service, options: Rest) -> None:
        self._service = service
        self._scheduler = service.scheduler
        self._loop = asyncio.get_running_loop()
        self._limits = service.scheduler.limits
        self._timeout = self._limits.timeout or math.inf
        self._metrics_paths = ("/metrics", options.metrics_path)
        self._cors = options.cors
        self._headers = JSON
        if options.cors:
            self._headers += CORS
        self._message_headers = self._headers.replace(b"application/json", PROTOBUF)

    @property
    def draining(self) -> bool:
        """Whether clients should connect again, and so reach another worker."""
        return self._service.draining

    def begin(self, request: Request) -> None:
        """Take a request's head."""
        request.start = time.monotonic()
        if request.verb != b"POST":
            return
        request.route = routes.inference(request.target)
        if not request.route:
            return
        request.model = request.route.address.model
        media_type = request.headers.get(b"content-type", b"").partition(b";")[0]
        request.is_protobuf = media_type.strip().lower() == PROTOBUF
        request.body = Spool(self._limits.request_bytes)
        declared = int(request.headers.get(b"content-length", 0))
        try:
            self._check_size(declared)
            self._scheduler.expect(request.model, declared)
        except StatusError as error:
            self._reject(request, error)

    def receive(self, request: Request, data: bytes) -> None:
        """Take a piece of a request's body."""
        if request.body:
            try:
                self._keep(request, request.body, data)
            except StatusError as error:
                self._reject(request, error)

    def refuse(self, request: Request) -> Reply:
        """Return the reply to a request that has a `refusal`."""
        assert request.refusal
        return self._failed(request, request.refusal)

    def abandon(self, request: Request) -> None:
        """Stop the work on a request whose reply can no longer be sent."""
        job = request.job
        self._done(request, Code.CANCELLED, HTTP_STATUS[Code.CANCELLED])
        if isinstance(job, asyncio.Task):
            job.cancel()
        elif job:
            job.abandon(went_away())

    def answer(self, request: Request, send: Send) -> None:
        """Start on a whole request. `send` gets the reply, later."""
        if self._is_small_prediction(request):
            self.predict(request, bytes(request.take_body().content()), send)
            return
        request.caller.deadline = time.monotonic() + self._timeout
        self._start_task(request, self._answer, send)

    def predict(self, request: Request, body: bytes, send: Send) -> None:
        """Start on a small prediction that is not compressed, which `answer` would do too.

        This commonest request takes no task and no future, which cost as much as a small model.
        """
        request.is_quick = True
        request.caller.deadline = time.monotonic() + self._timeout
        try:
            if len(body) > UNCOUNTED_BYTES and not request.held:
                self._hold(request, len(body))
            if request.is_protobuf:
                self._start_message(request, body, send)
            else:
                self._start_json(request, body, send)
        except Exception as error:
            self._loop.call_soon(send, self._failed(request, metrics.as_status(error)))

    def _is_small_prediction(self, request: Request) -> bool:
        if not (request.route and request.body and routes.is_small(request.route, request.body)):
            return False
        return b"content-encoding" not in request.headers and self._service.published.is_set()

    def _start_json(self, request: Request, body: bytes, send: Send) -> None:
        assert request.route
        caller = request.caller
        signature, given, rows = routes.read_small(self._service, request.route, body, caller)
        reply = partial(self._send, request, partial(self._write_json, signature, rows), send)
        request.job = self._scheduler.submit(signature, given, caller, reply)

    def _write_json(self, signature: Signature, rows: bool, outputs: Tensors) -> Content | Later:
        text = replies.prediction(outputs, signature, rows=rows)
        if isinstance(text, bytes):
            return self._headers, [text]
        return partial(self._gather, text)

    def _start_message(self, request: Request, body: bytes, send: Send) -> None:
        assert request.route
        caller = request.caller
        prediction = binary.read_small(self._service, request.route, body, caller)
        if prediction.size > len(body) + UNCOUNTED_BYTES:  # a few values can declare a vast tensor
            run = partial(binary.run, self._service, prediction, caller)
            self._start_task(request, partial(self._await_message, run), send)
            return
        reply = partial(self._send, request, partial(self._write_message, prediction), send)
        request.job = self._scheduler.submit(
            prediction.signature, prediction.inputs(), caller, reply, prediction.wanted
        )

    def _write_message(self, prediction: Prediction, outputs: Tensors) -> Content | Later:
        if methods.bytes_of(outputs) < methods.LARGE_BYTES:
            return self._message_headers, [binary.write(prediction, outputs)]
        return partial(
            self._await_message, partial(asyncio.to_thread, binary.write, prediction, outputs)
        )

    async def _await_message(self, make: Callable[[], Awaitable[bytes]], _: Request) -> Content:
        return self._message_headers, [await make()]

    def _send(
        self,
        request: Request,
        write: Callable[[Tensors], Content | Later],
        send: Send,
        outcome: Outcome,
    ) -> None:
        if isinstance(outcome, StatusError):
            send(self._failed(request, outcome))
            return
        try:
            written = write(outcome)
        except Exception as error:
            send(self._failed(request, metrics.as_status(error)))
            return
        if isinstance(written, tuple):
            self._done(request, Code.OK, 200)
            send((200, *written))
        else:
            self._start_task(request, written, send)

    def _start_task(self, request: Request, answer: Later, send: Send) -> None:
        request.job = self._loop.create_task(self._deliver(request, answer, send))

    async def _deliver(self, request: Request, answer: Later, send: Send) -> None:
        try:
            headers, pieces = await answer(request)
        except Exception as error:
            send(self._failed(request, metrics.as_status(error)))
        else:
            self._done(request, Code.OK, 200)
            send((200, headers, pieces))

    async def _answer(self, request: Request) -> Content:
        if request.refusal:
            raise request.refusal
        route = request.route
        if not route:
            return await self._describe(request)
        if not self._service.published.is_set():
            await self._service.wait_for_models(request.caller)
        if b"content-encoding" in request.headers:
            await self._inflate(request)
        if request.is_protobuf and route.method == "predict":
            body = await binary.predict(self._service, route, request.take_body(), request.caller)
            return self._message_headers, [body]
        text = await routes.infer(self._service, route, request.take_body(), request.caller)
        if isinstance(text, bytes):
            return self._headers, [text]
        return await self._gather(text, request)

    async def _describe(self, request: Request) -> Content:
        """Return the headers and the body for a request that runs no model."""
        verb = request.verb.decode()
        path = routes.path_of(request.target)
        if verb == "OPTIONS" and self._cors:
            return self._headers, [b"{}"]
        if verb not in ("GET", "HEAD"):
            raise _malformed(verb, path)
        if path == "/readyz":
            self._service.require_ready()
        if path in ("/livez", "/readyz"):
            return self._headers, [b'{"status":"ok"}']
        if path in self._metrics_paths:
            page = await self._service.metrics_page()
            return b"content-type: %b\r\n" % metrics.CONTENT_TYPE, [page]
        route = routes.description(request.target)
        if not route:
            raise _malformed(verb, path)
        if not self._service.published.is_set():
            await self._service.wait_for_models(request.caller)
        return self._headers, [routes.describe(self._service, route)]

    async def _inflate(self, request: Request) -> None:
        """Replace a compressed body with the plain one, which has the same limit."""
        encoding = request.headers[b"content-encoding"].strip().lower()
        if encoding == b"identity":
            return
        if encoding != b"gzip":
            raise invalid(f"the Content-Encoding {quoted(encoding)} is not gzip")
        packed = request.take_body()
        plain = Spool(self._limits.request_bytes)
        request.body = plain
        try:
            for data in _gunzip(packed):
                self._keep(request, plain, data)
                await self._scheduler.pause(request.caller)
        except zlib.error as error:
            raise invalid(f"the request is not valid gzip: {error}") from None

    async def _gather(self, text: Iterator[bytes], request: Request) -> Content:
        """Join a reply's parts into larger pieces, and give other clients a turn after each."""
        pieces = []
        parts = []
        size = 0
        for part in text:
            parts.append(part)
            size += len(part) or STEP_BYTES  # an empty part stands for work that gave no text
            if size >= STEP_BYTES:
                pieces.append(b"".join(parts))
                parts = []
                size = 0
                await self._scheduler.pause(request.caller)
        pieces.append(b"".join(parts))
        return self._headers, pieces

    def _keep(self, request: Request, body: Spool, data: bytes) -> None:
        self._check_size(body.size + len(data))
        self._hold(request, len(data))
        body.add(data)

    def _hold(self, request: Request, size: int) -> None:
        self._scheduler.hold(request.model, size)
        request.held += size

    def _check_size(self, size: int) -> None:
        if size > self._limits.request_bytes:
            raise TooLarge(self._limits.request_bytes)

    def _reject(self, request: Request, error: StatusError) -> None:
        request.refusal = metrics.as_status(error)
        request.too_large = isinstance(error, TooLarge)
        self._drop_body(request)

    def _drop_body(self, request: Request) -> None:
        self._scheduler.release(request.model, request.held)
        request.body = None
        request.held = 0

    def _failed(self, request: Request, error: StatusError) -> Reply:
        status = HTTP_STATUS.get(error.code, 500)
        if isinstance(error, TooLarge):
            status = 413
        self._done(request, error.code, status)
        return error_reply(status, error.message, self._headers)

    def _done(self, request: Request, code: Code, status: int) -> None:
        if request.is_done:
            return
        request.is_done = True
        request.job = None
        service = self._service
        route = request.route
        if request.held:
            self._drop_body(request)
        if route:
            version = request.caller.version
            service.record(route.address.model, version, "rest", route.method, code, request.start)
        if service.access_log and request.start:
            line = (request.verb + b" " + request.target).decode("latin-1")
            service.log(request.peer, line, status, request.start)


def _gunzip(packed: Spool) -> Iterator[bytes]:
    """Yield the plain text in small pieces, however well it is compressed. Raises zlib.error."""
    inflater = zlib.decompressobj(wbits=31)
    for rest in packed.windows(STEP_BYTES, last_use=True):
        data = b""
        while rest or data:
            if inflater.eof:  # another member follows
                if not rest:
                    break
                inflater = zlib.decompressobj(wbits=31)
            data = inflater.decompress(rest, 4 * STEP_BYTES)
            rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            yield data
    if not inflater.eof:
        raise zlib.error("it ends before its checksum")


def _malformed(verb: str, path: str) -> StatusError:
    code = Code.NOT_FOUND
    if path.lower().startswith("/v1/"):
        code = Code.INVALID_ARGUMENT
    usage = "POST /v1/models/NAME:predict, or GET /v1/models/NAME"
    return StatusError(code, f"Malformed request: {verb} {quoted(path)}; try {usage}")
