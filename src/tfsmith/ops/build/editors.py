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
    """Enter these commands in the folder's file. What another tool wrote there stays as it is."""
    file = folder / FILE
    # An editor's aid is no reason to fail a build in a folder that is read-only.
    with suppress(OSError, msgspec.MsgspecError):
        entries = (
            msgspec.json.decode(file.read_bytes(), type=list[dict[str, Any]])
            if file.exists()
            else []
        )
        if not file.is_symlink() and all(map(_is_ours, entries)):
            by_file: dict[str, object] = {
                one["file"]: one for one in entries if os.path.exists(one["file"])
            }
            by_file |= {one.file: one for one in invocations}
            disk.write(
                file, msgspec.json.format(msgspec.json.encode(list(by_file.values()))) + b"\n"
            )


def _is_ours(entry: dict[str, Any]) -> bool:
    ending = os.path.join(*OWN_INCLUDE.parts[-3:])
    return "file" in entry and any(
        str(word).endswith(ending) for word in entry.get("arguments", ())
    )
