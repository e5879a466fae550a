"""Keeps compile_commands.json, from which clangd and most editors learn a file's flags."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tfsmith import disk
from tfsmith.ops.build.options import Invocation
from tfsmith.ops.support import OWN_INCLUDE

FILE = "compile_commands.json"


def update(folder: Path, invocations: Sequence[Invocation]) -> None:
    """Enter these commands in the folder's file, unless another tool has written that file."""
    file = folder / FILE
    # The file only helps editors, so a read-only folder or a damaged file must not fail a build.
    with suppress(OSError, msgspec.MsgspecError):
        entries = _entries(file)
        if file.is_symlink() or not all(map(_is_ours, entries)):
            return
        by_file: dict[str, object] = {}
        for entry in entries:
            if os.path.exists(entry["file"]):
                by_file[entry["file"]] = entry
        for invocation in invocations:
            by_file[invocation.file] = invocation
        encoded = msgspec.json.encode(list(by_file.values()))
        disk.write(file, msgspec.json.format(encoded) + b"\n")


def _entries(file: Path) -> list[dict[str, Any]]:
    if not file.exists():
        return []
    return msgspec.json.decode(file.read_bytes(), type=list[dict[str, Any]])


def _is_ours(entry: dict[str, Any]) -> bool:
    """Return whether an entry names tfsmith's include folder, wherever that was installed."""
    if "file" not in entry:
        return False
    ending = os.path.join(*OWN_INCLUDE.parts[-3:])
    return any(str(word).endswith(ending) for word in entry.get("arguments", ()))
