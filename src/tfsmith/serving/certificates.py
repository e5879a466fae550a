"""Checks the key and certificates of a TLS config, and makes the context that REST uses."""

import ssl
import tempfile
from contextlib import suppress
from typing import NoReturn

from tfsmith.serving.options import Tls

_X509_DATE_ERRORS = (9, 10)  # not yet valid, and expired


def fault(tls: Tls) -> str | None:
    """Return why clients could not connect with this config, or None if they could."""
    return _missing_pem(tls) or _damaged_certificate(tls) or _handshake_fault(tls)


def _missing_pem(tls: Tls) -> str | None:
    fields = [
        ("server_key", tls.key, "PRIVATE KEY"),
        ("server_cert", tls.certificate, "CERTIFICATE"),
    ]
    if tls.authority or tls.verify_clients:
        fields.append(("custom_ca", tls.authority, "CERTIFICATE"))
    for field, text, kind in fields:
        if f"{kind}-----" not in text:
            return f"{field} must hold the PEM text of a {kind.lower()}, not a file's name"
    return None


def _damaged_certificate(tls: Tls) -> str | None:
    for field, text in (("server_cert", tls.certificate), ("custom_ca", tls.authority)):
        if not text:
            continue
        try:
            _trusting(text)
        except (ssl.SSLError, TypeError, ValueError):
            return f"{field} is damaged; each of its line breaks must be written as \\n"
    return None


def _handshake_fault(tls: Tls) -> str | None:
    try:
        return _date_fault(server_context(tls), tls.certificate)
    except PermissionError:
        return "server_key is encrypted, and the server cannot ask for its password"
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            return "server_key is not the key of server_cert"
        return f"server_key is damaged or too weak ({error.reason or 'it is not valid PEM'})"


def server_context(tls: Tls) -> ssl.SSLContext:
    """Return the context for the REST API. Raises OSError for a config that has a `fault`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:  # only its owner can read it
        print(tls.key, tls.certificate, sep="\n", file=file, flush=True)
        context.load_cert_chain(file.name, password=_no_password)
    if tls.verify_clients:
        context.load_verify_locations(cadata=tls.authority)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def _no_password() -> NoReturn:
    raise PermissionError


def _trusting(certificates: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=certificates)
    return context


def _date_fault(context: ssl.SSLContext, certificate: str) -> str | None:
    """Return the fault of a certificate that has expired, or is not valid yet.

    The standard library checks the dates only in a handshake, so this makes one in memory.
    """
    to_server = ssl.MemoryBIO()
    to_client = ssl.MemoryBIO()
    client = _trusting(certificate).wrap_bio(to_client, to_server)
    server = context.wrap_bio(to_server, to_client, server_side=True)
    try:
        for side in (client, server, client):
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
    except ssl.SSLCertVerificationError as error:
        if error.verify_code in _X509_DATE_ERRORS:
            return f"clients will refuse server_cert: the {error.verify_message}"
    return None
