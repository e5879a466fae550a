"""Reads the JSON files that users keep. Each says its version, which is read before the rest."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from tfsmith.problems import TfsmithError

MAX_BYTES = 64 << 20

T = TypeVar("T")
Refuse = Callable[[str, str | None], TfsmithError]
"""Makes a format's own error from a reason and a fix. A fix of None means the usual one."""


class _Header(msgspec.Struct):
    version: int


def read(file: Path, shape: type[T], version: int, refuse: Refuse) -> T:
    """Return a file of that version as `shape`. Raises what `refuse` gives."""
    try:
        with file.open("rb") as stream:
            return decode(stream.read(MAX_BYTES + 1), shape, version, refuse)
    except OSError as error:
        raise refuse(error.strerror or str(error), None) from None


def decode(content: bytes, shape: type[T], version: int, refuse: Refuse) -> T:
    """Return a document of that version as `shape`. Raises what `refuse` gives."""
    if len(content) > MAX_BYTES:
        raise refuse(f"it is larger than {MAX_BYTES >> 20} MiB", None)
    try:
        text = content.decode("utf-8-sig")
        found = msgspec.json.decode(text, type=_Header).version
        if found != version:
            reason = f"it has version {found}, and this tfsmith reads {version}"
            raise refuse(reason, "upgrade tfsmith")
        return msgspec.json.decode(text, type=shape)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise refuse(str(error), None) from None
