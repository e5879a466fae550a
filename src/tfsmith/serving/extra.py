"""Checks that the packages of the `serve` extra are there, and that uvicorn still fits."""

import sys
from importlib.util import find_spec
from pathlib import Path

from tfsmith.host import pythons
from tfsmith.problems import TfsmithError

MODULES = ("grpc", "httptools", "numpy", "orjson", "prometheus_client", "uvicorn", "uvloop")
UVICORN = ("0.35", "0.58")
"""The first and last releases that the tests have passed with."""

# What rest/ overrides or reads in uvicorn, which promises none of it. Were a method renamed, the
# limits on clients would lapse in silence.
_CONNECTION = """connection_made connection_lost data_received on_message_begin on_headers_complete
    on_body on_message_complete send_400_response app_state headers loop parser pipeline transport
    url"""
_SERVER = "capture_signals serve server_state servers should_exit started"


def require() -> None:
    """Raise TfsmithError if this environment cannot run the server."""
    python = Path(sys.executable)
    if missing := [name for name in MODULES if not find_spec(name)]:
        fix = pythons.pip(python, "install", "tfsmith[serve]")
        raise TfsmithError.of("serve-not-installed", [f"missing: {', '.join(missing)}"], fix)
    from tfsmith.installs import records, search_path
    from tfsmith.releases import Range

    found = records.packages_in(search_path(python)).get("uvicorn")
    # Importing uvicorn would slow every start, so a tested release is taken at its word.
    if not (found and found.version in Range(*UVICORN)) and (lacking := uvicorn_lacks()):
        fix = pythons.pip(python, "install", f"uvicorn=={UVICORN[1]}.*")
        evidence = [f"it lacks {', '.join(lacking)}"]
        raise TfsmithError.of("uvicorn-unsupported", evidence, fix, found=found and found.version)


def uvicorn_lacks() -> list[str]:
    """Return the internals that the server needs, and that the installed uvicorn has not."""
    try:
        from uvicorn import Server
        from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
    except ImportError as error:
        return [str(error.name)]
    return [
        f"{owner.__name__}.{name}"
        for owner, names in ((HttpToolsProtocol, _CONNECTION), (Server, _SERVER))
        for name in names.split()
        if name not in _names(owner)
    ]


def _names(owner: type) -> set[str]:
    """Return a class's own methods, and the attributes that they use."""
    codes = [value.__code__ for value in vars(owner).values() if hasattr(value, "__code__")]
    return {*vars(owner), *(name for code in codes for name in code.co_names)}
