"""How a worker stops taking gRPC calls. gRPC cancels one that is on its way as its server stops.

So a worker that is replaced stops listening, and passes calls on to its successor until each
client has moved. gRPC itself moves a client, once its connection is old enough.

A call that starts as its client moves is sent again, unless it is too large for the client's retry
buffer. So connections stop ageing once a worker has met a large request.
"""

import asyncio
import os
import socket
import stat
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import grpc

from tfsmith.runtime.capi import Code, StatusError

CONNECTION_SECONDS = 30
MOVED_SECONDS = CONNECTION_SECONDS * 1.2  # gRPC varies each connection's age by a tenth
LARGE_REQUEST_BYTES = 240 << 10  # the retry buffer has 256 KiB, and holds the metadata too
CAN_HAND_OVER = sys.platform == "linux"  # elsewhere a socket of gRPC's cannot stop listening
NEWEST = "grpc"  # the Unix socket of the newest worker, in the server's scratch folder
LOOK_SECONDS = 0.2
LULL_SECONDS = 0.05
LULL_SEARCH_SECONDS = 0.3
_RELAY_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    "grpc.per_rpc_retry_buffer_size": 2**31 - 1,
    "grpc.enable_http_proxy": 0,
}


class Ending:
    """`successor` is set once calls are to be passed on. `last_call` is when the last one came."""

    def __init__(self) -> None:
        self.successor: Any = None
        self.last_call = 0.0
        self.large_request = asyncio.Event()
        self._holds_replies = False
        self._clients_have_heard = asyncio.Event()

    async def hand_over(self, places: Collection[str | int]) -> None:
        """Return once no client is connected to these ports and Unix sockets.

        Where clients do not move by themselves, this finds a lull.
        """
        if not CAN_HAND_OVER:
            await self.find_lull()
            return
        self.successor = grpc.aio.insecure_channel(f"unix:{NEWEST}", list(_RELAY_OPTIONS.items()))
        for listener in _port_listeners(places):
            listener.shutdown(socket.SHUT_RD)
        moved = time.monotonic() + MOVED_SECONDS
        while any(map(_has_client, _sockets_at(places))):
            if self.large_request.is_set() and time.monotonic() > moved:
                await self.find_lull()
                return
            await asyncio.sleep(LOOK_SECONDS)

    async def pass_on(self, path: str, request: bytes, seconds: float | None) -> bytes:
        """Return the successor's response. Raises StatusError."""
        try:
            response: bytes = await self.successor.unary_unary(path)(request, timeout=seconds)
        except grpc.aio.AioRpcError as error:
            raise StatusError(Code(error.code().value[0]), error.details() or "") from None
        return response

    async def find_lull(self) -> None:
        """Return at a moment when no call is on its way, or when it is no use to wait longer.

        Replies are held back until then, so a client that waits for its reply hears of the stop
        before it sends again.
        """
        self._holds_replies = True
        end = time.monotonic() + LULL_SEARCH_SECONDS
        while time.monotonic() < min(self.last_call + LULL_SECONDS, end):
            await asyncio.sleep(LULL_SECONDS / 5)
        asyncio.get_running_loop().call_later(LULL_SECONDS, self._clients_have_heard.set)

    async def hold_reply(self) -> None:
        """Return once a reply may be sent."""
        if self._holds_replies:
            await self._clients_have_heard.wait()


@contextmanager
def replacing_listeners(places: Collection[str | int]) -> Iterator[None]:
    """Make the sockets that now listen at these ports stop, once the block has opened others."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(one.dup()) for one in _port_listeners(places)]
        yield
        for listener in listeners:
            listener.shutdown(socket.SHUT_RD)


def _port_listeners(places: Collection[str | int]) -> Iterator[socket.socket]:
    """A Unix socket is left out, as it gets no client once another has taken its name."""
    for one in _sockets_at(places):
        if one.family != socket.AF_UNIX and one.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            yield one


def _sockets_at(places: Collection[str | int]) -> Iterator[socket.socket]:
    """Yield this process's sockets there. gRPC does not show its own."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # it was closed meanwhile
            if not stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                continue
            with socket.socket(fileno=os.dup(descriptor)) as copy:
                name = copy.getsockname()
                place = name[1] if isinstance(name, tuple) else name
                if place in places:
                    yield copy


def _has_client(one: socket.socket) -> bool:
    try:
        one.getpeername()
    except OSError:
        return False
    return True
