"""A request and its reply, as they pass between a connection and the app."""

import asyncio
import math
import time
from collections.abc import Callable

from tfsmith.runtime.capi import StatusError
from tfsmith.serving.inference import runs
from tfsmith.serving.inference.callers import Caller
from tfsmith.serving.rest import documents
from tfsmith.serving.rest.routes import Route
from tfsmith.serving.rest.spools import Spool

# A status, header lines, and the body in one or more pieces.
Reply = tuple[int, bytes, list[bytes]]

JSON = b"content-type: application/json\r\n"
PROTOBUF = b"application/x-protobuf"


class Request:
    """A request, filled in as it arrives. Only one that runs a model has a `route` and a `body`.

    `refusal` is set if it is refused before its body is whole. `held` bytes count against the
    worker's limit. `job` is what works on its answer, until it `is_done`. One that
    `is_quick` is a small prediction that is not compressed. The body of one that `is_protobuf` is a
    PredictRequest, and not JSON.
    """

    verb = b""
    target = b""
    model = ""
    keep_alive = False
    too_large = False
    route: Route | None = None
    body: Spool | None = None
    refusal: StatusError | None = None
    held = 0
    start = 0.0
    job: "asyncio.Task[None] | runs.Request | None" = None
    is_done = False
    is_quick = False
    is_protobuf = False

    def __init__(self, peer: str, gone: Callable[[], bool]) -> None:
        self.peer = peer
        self.caller = Caller(math.inf, gone)
        self.headers: dict[bytes, bytes] = {}

    def again(self, peer: str, gone: Callable[[], bool]) -> "Request":
        """Return a new request with the same head, whose body has come with it."""
        request = Request(peer, gone)
        request.verb = self.verb
        request.target = self.target
        request.route = self.route
        request.model = self.model
        request.is_protobuf = self.is_protobuf
        request.keep_alive = True
        request.start = time.monotonic()
        return request

    def take_body(self) -> Spool:
        """Return the body and let go of it, so that it is freed as soon as it has been read."""
        body = self.body
        self.body = None
        assert body
        return body


def error_reply(status: int, message: str, headers: bytes = JSON) -> Reply:
    """Return the reply for an error."""
    return status, headers, [documents.write({"error": message})]
