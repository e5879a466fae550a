"""Asks whether a remote cache or executor answers. It sends no credential, and trusts no reply."""

import socket
from urllib.parse import urlsplit

SECONDS = 5
TRIES = 2
# What opens every HTTP/2 connection: the preface, and an empty SETTINGS frame (RFC 9113, 3.4).
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"


def fault(url: str) -> str | None:
    """Return why the service does not answer, or None if it does."""
    ask = _http if url.startswith("http") else _grpc
    for _ in range(TRIES):
        reason = ask(url)
        if not reason:
            break
    return reason


def _http(url: str) -> str | None:
    """Ask an HTTP cache through no proxy, as Bazel does. Certificates are left for it to judge."""
    import httpx

    try:
        entry = f"{url.rstrip('/')}/ac/{'0' * 64}"
        status = httpx.head(entry, timeout=SECONDS, trust_env=False, verify=False).status_code
    except httpx.HTTPError as error:
        if "CERTIFICATE_REQUIRED" in str(error):
            return None
        return str(error) or type(error).__name__
    if status in (500, 502, 503, 504):
        return f"HTTP {status}"
    return None


def _grpc(url: str) -> str | None:
    import ssl

    parts = urlsplit(url)
    try:
        with socket.create_connection((parts.hostname, parts.port or 443), SECONDS) as connection:
            if parts.scheme == "grpcs":
                context = ssl.create_default_context()
                context.wrap_socket(connection, server_hostname=parts.hostname).close()
            elif not _speaks_http2(connection):
                return "it does not speak gRPC"
    except ssl.SSLError as error:
        # Any other error is an answer, and Bazel may have the certificates that we lack.
        if error.reason == "WRONG_VERSION_NUMBER":
            return "it does not speak TLS"
    except OSError as error:
        return error.strerror or str(error)
    return None


def _speaks_http2(connection: socket.socket) -> bool:
    """Greet a server, and return whether its first frame is SETTINGS, whose type is 4."""
    connection.sendall(_GREETING)
    frame_header = connection.recv(9)
    return frame_header[3:4] == b"\4"
