"""HTTP/1.1 connections: httptools parses each one, and this keeps its client within the limits."""

import asyncio
import math
import time
from collections import deque
from email.utils import formatdate
from http import HTTPStatus
from typing import cast

import httptools

from tfsmith.serving.rest import framing
from tfsmith.serving.rest.app import App
from tfsmith.serving.rest.exchanges import Reply, Request, error_reply
from tfsmith.serving.rest.framing import Refused

SILENT_SECONDS = 10
IDLE_SECONDS = 75  # longer than the 60 for which load balancers keep a connection
MIN_BYTES_PER_SECOND = 8 << 10
MAX_HEAD_BYTES = 64 << 10
MAX_PIPELINED = 256
PROBE_SECONDS = 0.05
MAX_KNOWN_HEADS = 1024
MAX_KNOWN_HEAD_BYTES = 8 << 10
MAX_KNOWN_BYTES = 64 << 10  # of a request whose head is looked up

_PHRASES = {status.value: status.phrase for status in HTTPStatus} | {499: "Client Closed Request"}
_STATUS_LINES = {code: f"HTTP/1.1 {code} {text}\r\n".encode() for code, text in _PHRASES.items()}
_EVERY_REPLYS_START = b"HTTP/1.1 "
_ACTED_ON = (b"expect", b"transfer-encoding", b"upgrade")
_HEAD_TOO_LARGE = "the request's headers are larger than 64 KiB"


class Connections:
    """A server's open connections, and what they share. `date` is this second's Date header.

    A client sends the same head again and again. So `known` keeps those of small predictions, each
    with a request that was parsed from it and the length of its body.
    """

    def __init__(self, app: App) -> None:
        self.app = app
        self.loop = asyncio.get_running_loop()
        self.open: set[Connection] = set()
        self.date = b""
        self.known: dict[bytes, tuple[Request, int]] = {}

    def accept(self) -> "Connection":
        """Return the protocol for a new client."""
        return Connection(self)

    def learn(self, data: bytes, request: Request) -> None:
        """Keep the head of the one request that was parsed from `data`, if it can be used again."""
        head, _, body = data.partition(b"\r\n\r\n")
        is_whole = request.headers.get(b"content-length") == b"%d" % len(body)
        is_plain = request.keep_alive and request.headers.keys().isdisjoint(_ACTED_ON)
        is_short = len(head) <= MAX_KNOWN_HEAD_BYTES
        if request.is_quick and is_whole and is_plain and is_short and head.startswith(b"POST "):
            if len(self.known) >= MAX_KNOWN_HEADS:
                self.known.clear()
            self.known[head] = (request.again("", bool), len(body))

    def check(self, now: float, excused: float) -> None:
        """Renew the date, and drop each client whose time is up.

        `excused` is time for which the server was too busy, and which no client is charged for.
        """
        self.date = f"date: {formatdate(usegmt=True)}\r\n".encode()
        for connection in list(self.open):
            connection.check(now, excused)

    def close_idle(self) -> None:
        """Close each connection on which no request is being sent or answered."""
        for connection in list(self.open):
            connection.close_if_idle()


class Connection(asyncio.Protocol):
    """Answers a client's requests in order, and drops a client that stalls.

    A client starts with SILENT_SECONDS. Each byte that it sends or reads earns some time back.
    """

    def __init__(self, shared: Connections) -> None:
        self._shared = shared
        self._app = shared.app
        self._parser = httptools.HttpRequestParser(self)
        self._reading: Request | None = None
        self._waiting: deque[Request] = deque()
        self._answering: Request | None = None
        self._unwritten: list[bytes] | None = None  # of the reply that is being sent, last first
        self._closes = False  # after that reply
        self._buffer_is_full = False
        self._awaits_room = False
        self._due = time.monotonic() + SILENT_SECONDS
        self._unparsed = 0  # bytes read since the last whole head, or piece of a body
        self._head_bytes = 0
        self._unsent = 0  # bytes in the write buffer at the last check
        self._plain_head = b""  # a head to parse again, without its offer to upgrade
        self._in_body = False  # a header that comes now is a trailer
        self._deaf = False  # what the client still sends is discarded
        self._last_reply: Reply | None = None  # a refusal that waits for its turn
        self._refused = False
        self._half_closed = False
        self._sent_early = 0  # bytes of the next reply
        self._paused = False

    # What asyncio calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._gone = transport.is_closing
        self._peer = str((transport.get_extra_info("peername") or "-")[0])
        self._shared.open.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.open.discard(self)
        self._drop_requests()
        if self._answering:
            self._app.abandon(self._answering)
            self._answering = None
        del self._parser  # which refers to this connection in turn

    def data_received(self, data: bytes) -> None:
        if self._answering or self._reading or self._deaf or len(data) > MAX_KNOWN_BYTES:
            self._parse(data)
            return
        head, _, body = data.partition(b"\r\n\r\n")
        known = self._shared.known.get(head)
        if known and known[1] == len(body):
            self._answering = known[0].again(self._peer, self._gone)
            self._due = math.inf
            self._app.predict(self._answering, body, self._reply)
            return
        self._parse(data)
        if self._answering and not (self._reading or self._waiting or self._deaf):
            self._shared.learn(data, self._answering)

    def _parse(self, data: bytes) -> None:
        try:
            # A head or trailer that does not end is never given more than its limit.
            while data and not self._deaf:
                room = MAX_HEAD_BYTES - self._unparsed
                piece = data[:room]
                data = data[room:]
                self._unparsed += len(piece)
                self._feed(piece)
                if self._unparsed >= MAX_HEAD_BYTES:
                    self._refuse(error_reply(400, _HEAD_TOO_LARGE))
        except httptools.HttpParserError as error:
            cause = error.__context__
            is_from_callback = isinstance(error, httptools.HttpParserCallbackError) and cause
            if not is_from_callback:
                self._refuse(error_reply(400, f"the request is not valid HTTP: {error}"))
            elif isinstance(cause, Refused):
                self._refuse(error_reply(cause.status, str(cause)))
            else:
                raise

    def eof_received(self) -> bool:
        """Stay open for the replies that are owed. TLS has no such half-closed state."""
        if not self._answering or self._transport.get_extra_info("sslcontext"):
            return False
        self._half_closed = True
        self._probe(PROBE_SECONDS)
        return True

    def pause_writing(self) -> None:
        self._buffer_is_full = True

    def resume_writing(self) -> None:
        self._buffer_is_full = False
        if self._awaits_room:
            self._awaits_room = False
            self._shared.loop.call_soon(self._send)

    # What the parser calls

    def on_message_begin(self) -> None:
        if self._deaf:
            raise Refused("the request follows the connection's last")
        if len(self._waiting) > MAX_PIPELINED:
            raise Refused(f"more than {MAX_PIPELINED} requests were sent without reading a reply")
        self._reading = Request(self._peer, self._gone)
        self._head_bytes = 0
        self._in_body = False
        if not self._answering:
            self._due = time.monotonic() + SILENT_SECONDS

    def on_url(self, url: bytes) -> None:
        assert self._reading
        self._reading.target += url
        self._head_bytes += len(url)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._head_bytes += len(name) + len(value) + 4
        if self._head_bytes > MAX_HEAD_BYTES:
            raise Refused(_HEAD_TOO_LARGE)
        if self._reading and not self._in_body:
            headers = self._reading.headers
            name = name.lower()
            headers[name] = headers[name] + b", " + value if name in headers else value

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        request = self._reading
        assert request
        request.verb = self._parser.get_method()
        request.keep_alive = self._parser.should_keep_alive()
        version = self._parser.get_http_version()
        framing.check(version, request.headers)
        if self._parser.should_upgrade():
            self._decline_upgrade(request, version)
            return
        self._in_body = True
        waits = framing.awaits_continue(version, request.headers)
        self._app.begin(request)
        if request.too_large or (waits and request.refusal):
            self._refuse_early(request)
        elif waits and not self._answering:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        request = self._reading
        if request:
            self._moved(len(body))
            self._app.receive(request, body)
            if request.too_large:
                self._refuse_early(request)

    def on_message_complete(self) -> None:
        request = self._reading
        self._reading = None
        self._unparsed = 0
        if not request or self._plain_head or self._deaf:
            return
        self._deaf = not request.keep_alive
        self._waiting.append(request)
        if not self._answering:
            self._answer_next()
        elif not self._paused:
            self._paused = True
            self._transport.pause_reading()

    # What Connections calls

    def check(self, now: float, excused: float) -> None:
        """Drop the client if its time is up, after adding the `excused` seconds to it."""
        unsent = self._transport.get_write_buffer_size()
        is_idle = not (self._answering or self._reading or self._refused)
        if unsent:
            self._moved(max(self._unsent - unsent, 0))
        elif self._unsent and is_idle:  # the last reply has now been sent
            self._due = now + IDLE_SECONDS
        self._unsent = unsent
        self._due += excused
        if now > self._due:
            self._transport.abort()

    def close_if_idle(self) -> None:
        """Close it, unless a request is being sent or answered."""
        if not (self._answering or self._reading):
            self._transport.close()

    def _feed(self, data: bytes) -> None:
        while True:
            try:
                return self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                end_of_head = upgrade.args[0]
                data = self._plain_head + data[end_of_head:]
                self._plain_head = b""
                self._parser = httptools.HttpRequestParser(self)

    def _decline_upgrade(self, request: Request, version: str) -> None:
        """Have a head parsed again, without its offer to upgrade.

        Java's client offers HTTP/2 with every request, and httptools then skips the body.
        """
        if request.verb == b"CONNECT":
            raise Refused("this server is not a proxy")
        lines = [b"%s %s HTTP/%s" % (request.verb, request.target, version.encode())]
        for name, value in request.headers.items():
            if name != b"upgrade":
                lines.append(b"%s: %s" % (name, value))
        self._plain_head = b"\r\n".join([*lines, b"", b""])

    def _moved(self, count: int) -> None:
        """Give the client the time that so many bytes earn."""
        if self._due != math.inf:
            earned = self._due + count / MIN_BYTES_PER_SECOND
            self._due = min(earned, time.monotonic() + SILENT_SECONDS)

    def _answer_next(self) -> None:
        self._answering = self._waiting.popleft()
        self._due = math.inf
        self._app.answer(self._answering, self._reply)

    def _reply(self, reply: Reply) -> None:
        request = self._answering
        if not request:  # the client has left
            return
        status, headers, pieces = reply
        self._closes = not request.keep_alive or self._app.draining
        head = self._head(status, headers, pieces, self._closes)
        if request.verb == b"HEAD":
            pieces = [b""]
        pieces[0] = head + pieces[0]
        pieces.reverse()
        self._unwritten = pieces
        self._send()

    def _send(self) -> None:
        """Write the pieces as fast as the client takes them, and free each one once it is sent."""
        if self._gone():
            return
        if self._unwritten:
            self._transport.write(self._unwritten.pop())
        if self._buffer_is_full:
            self._due = time.monotonic() + SILENT_SECONDS
            self._unsent = 0
            self._awaits_room = True
        elif self._unwritten:
            self._shared.loop.call_soon(self._send)
        else:
            self._unwritten = None
            self._after_reply()

    def _after_reply(self) -> None:
        if self._closes:
            self._last_reply = None
            self._drop_requests()
            self._transport.close()
        if self._waiting:
            self._answer_next()
            return
        self._await_client()
        if self._last_reply:
            self._send_last(self._last_reply)
        if self._half_closed:
            self._transport.close()

    def _probe(self, pause: float) -> None:
        """Find out whether a client that has stopped sending is still there.

        One that has left looks the same until it is written to. So the first bytes of its reply,
        which are always the same, go out one by one. The second fails if the client is gone.
        """
        if self._gone():
            return
        if self._unwritten is None and self._sent_early < len(_EVERY_REPLYS_START):
            self._transport.write(_EVERY_REPLYS_START[self._sent_early : self._sent_early + 1])
            self._sent_early += 1
        self._shared.loop.call_later(pause, self._probe, min(3 * pause, SILENT_SECONDS))

    def _await_client(self) -> None:
        """Read again, and start the client's clock, now that every request is answered."""
        self._answering = None
        patience = SILENT_SECONDS if self._reading else IDLE_SECONDS
        self._due = time.monotonic() + patience
        if self._paused and not self._gone():
            self._paused = False
            self._transport.resume_reading()

    def _head(self, status: int, headers: bytes, pieces: list[bytes], closes: bool) -> bytes:
        """Return what is still to be sent of the next reply's head."""
        line = _STATUS_LINES[status][self._sent_early :]
        self._sent_early = 0
        return b"%b%b%bcontent-length: %d\r\nconnection: %b\r\n\r\n" % (
            line,
            headers,
            self._shared.date,
            sum(map(len, pieces)),
            b"close" if closes else b"keep-alive",
        )

    def _refuse_early(self, request: Request) -> None:
        """Refuse a request without waiting for its body. One behind others must wait its turn."""
        if not self._answering:
            self._reading = None
            self._refuse(self._app.refuse(request))

    def _refuse(self, reply: Reply) -> None:
        """Read no further request, and send a last reply after those that are owed."""
        if self._deaf:
            return
        self._deaf = True
        if self._answering:
            self._last_reply = reply
        else:
            self._send_last(reply)

    def _send_last(self, reply: Reply) -> None:
        """Send a refusal, and discard what the client sends until it closes or its time is up.

        Closing at once could reset the connection before the client has read the reply.
        """
        self._refused = True
        self._due = time.monotonic() + SILENT_SECONDS
        self._drop_requests()
        if not self._gone():
            status, headers, pieces = reply
            head = self._head(status, headers, pieces, closes=True)
            self._transport.write(head + b"".join(pieces))
            if self._transport.can_write_eof():
                self._transport.write_eof()

    def _drop_requests(self) -> None:
        for request in self._waiting:
            self._app.abandon(request)
        if self._reading:
            self._app.abandon(self._reading)
        self._waiting.clear()
        self._reading = None
