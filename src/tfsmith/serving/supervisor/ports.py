"""Takes the server's ports, and holds them while workers come and go."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from tfsmith.problems import TfsmithError
from tfsmith.serving.options import Options

BACKLOG = 2048


class Ports:
    """Binds both ports. Raises TfsmithError.

    Workers inherit the REST socket, so a connection waits in it while a lost one is replaced.
    gRPC cannot inherit a socket: each worker binds that port too, with SO_REUSEPORT.
    """

    def __init__(self, options: Options) -> None:
        self.rest: socket.socket | None = None
        self._grpc: socket.socket | None = None
        self._socket_file: Path | None = None
        try:
            if options.rest.port is not None:
                self.rest = _bind(options.host, options.rest.port, "--rest-port")
            if options.grpc.port is not None:
                self._grpc = _bind(options.host, options.grpc.port, "--grpc-port")
                # Only now, or the bind would have joined another server that has this port.
                self._grpc.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            if options.grpc.socket:
                _require_free(options.grpc.socket)
                self._socket_file = options.grpc.socket
        except TfsmithError:
            self.close()
            raise
        self.rest_address = _address(self.rest)
        self.grpc_address = _address(self._grpc)

    def open(self) -> None:
        """Let REST clients connect. Until the first models are loaded, they are refused."""
        if self.rest:
            self.rest.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.rest.listen(BACKLOG)

    def close(self) -> None:
        """Free the ports, once no worker has them either."""
        for held in (self.rest, self._grpc):
            if held:
                held.close()
        if self._socket_file and self._socket_file.is_socket():
            self._socket_file.unlink(missing_ok=True)


def _require_free(path: Path) -> None:
    """Raise TfsmithError unless a worker can put its Unix socket at `path`."""
    reason = _why_taken(path) or _why_unbindable(path)
    if reason:
        fix = "choose another path with --grpc_socket_path"
        raise TfsmithError.of("cannot-listen", fix=fix, socket=path, reason=reason)


def _why_taken(path: Path) -> str | None:
    if not os.path.lexists(path):
        return None
    if not path.is_socket():
        return "a file that is not a socket is there"
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        if probe.connect_ex(os.fspath(path)) == 0:
            return "another server listens there"
    return None


def _why_unbindable(path: Path) -> str | None:
    name = f"{path}.{os.urandom(3).hex()}"  # as long as a worker's own name
    with socket.socket(socket.AF_UNIX) as trial:
        try:
            trial.bind(name)
        except OSError as error:
            return error.strerror or str(error)
    with suppress(OSError):
        os.unlink(name)
    return None


def _bind(host: str, port: int, flag: str) -> socket.socket:
    bound = None
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda entry: entry[0])  # IPv4 first
        bound = socket.socket(family, kind, protocol)
        # On, to bind beside the last run's closing connections; then off, to keep others out.
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    except (OSError, UnicodeError) as error:
        if bound:
            bound.close()
        reason = getattr(error, "strerror", None) or error
        raise TfsmithError.of(
            "cannot-listen", host=host, port=port, reason=reason, flag=flag
        ) from None
    return bound


def _address(bound: socket.socket | None) -> str | None:
    if not bound:
        return None
    host, port, *_ = bound.getsockname()
    if ":" in host:
        return f"[{host}]:{port}"
    return f"{host}:{port}"
