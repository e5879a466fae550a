"""Tells a binary's format from its first bytes."""

import mmap
from collections.abc import Callable
from pathlib import Path

from tfsmith.systems import System as System

_MAGIC: dict[bytes, System] = {
    b"\x7fELF": "linux",
    b"MZ": "windows",
    b"\xcf\xfa\xed\xfe": "macos",
    b"\xca\xfe\xba\xbe": "macos",  # several architectures in one file
}


def system_of(file: Path) -> System | None:
    """Return the system whose format a file has; None if it is no binary, or no file."""
    if not file.is_file():
        return None
    with file.open("rb") as stream:
        start = stream.read(4)
    for magic, system in _MAGIC.items():
        if start.startswith(magic):
            return system
    return None


def mapped(file: Path, magic: bytes, kind: str, refuse: Callable[[str], Exception]) -> mmap.mmap:
    """Map a file that starts with `magic`, or raise what `refuse` makes of the reason.

    `kind` names the format, as in "an ELF file".
    """
    if not file.exists():
        raise refuse("there is no such file")
    if not file.is_file():
        raise refuse("it is not a file")
    with file.open("rb") as stream:
        start = stream.read(len(magic))
        if not start:
            raise refuse("it is empty")
        if start != magic:
            raise refuse(f"it is not {kind}")
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
