"""Reads a user's patch, and gives its lines the endings of the files that it changes."""

import re
from itertools import pairwise
from pathlib import Path

from tfsmith.problems import TfsmithError
from tfsmith.source.request import Patch

MAX_BYTES = 32 << 20

_NO_NEWLINE = "\\"  # starts the line "\ No newline at end of file"
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")


def read(file: Path) -> Patch:
    """Return the patch in a file. Raises TfsmithError if it holds none."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise TfsmithError.of("patch-invalid", file=file, reason="it is larger than 32 MiB")
        text = file.read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", None) or "it is not UTF-8"
        raise TfsmithError.of("patch-invalid", file=file, reason=reason) from None
    text = re.sub(r"\x1b\[[\d;]*m", "", text)  # the colours of `git diff --color`
    hunk = re.search(r"^@@ -\d.*", text, re.MULTILINE)
    if "\0" in text or not hunk:
        raise TfsmithError.of("patch-invalid", file=file, reason="it holds no unified diff")
    # diff ends its own lines with LF alone. If they have a CR, an editor gave every line one.
    if hunk[0].endswith("\r"):
        text = text.replace("\r\n", "\n")
    if not text.endswith("\n"):
        text += "\n"
    return Patch(file.name, text)


def fitted(patch: Patch, tree: Path) -> Patch:
    """Return the patch with CRLF in the hunks of each file that has it, and LF in the others."""
    lines = patch.text.split("\n")
    ending = None
    # How many lines of the old file and of the new one the current hunk still holds.
    old_left = new_left = 0
    for number, (line, following) in enumerate(pairwise(lines.copy())):
        in_hunk = old_left > 0 or new_left > 0
        if in_hunk and not line.startswith(_NO_NEWLINE):
            old_left -= not line.startswith("+")
            new_left -= not line.startswith("-")
            lines[number] = _with_ending(line, following, ending)
            continue
        lines[number] = line.removesuffix("\r")
        if line.startswith("--- "):
            ending = _ending(tree, _file_named(line))
        elif hunk := _HUNK.match(line):
            old_left = int(hunk[1] or 1)
            new_left = int(hunk[2] or 1)
    return Patch(patch.name, "\n".join(lines))


def _with_ending(line: str, following: str, ending: str | None) -> str:
    if ending is None or following.startswith(_NO_NEWLINE):
        return line
    # An empty line is a line of context that has lost its space.
    return (line.removesuffix("\r") or " ") + ending


def _file_named(header: str) -> str:
    """Return the path in a `--- a/PATH` line, which can have a tab and a date after it."""
    name = header.removeprefix("--- ").partition("\t")[0].strip()
    return name.partition("/")[2]


def _ending(tree: Path, name: str) -> str | None:
    """Return what comes before each LF in a file, or None if it is new or mixes CRLF and LF."""
    if not name or ".." in Path(name).parts or not (tree / name).is_file():
        return None
    data = (tree / name).read_bytes()
    crlf_count = data.count(b"\r\n")
    if crlf_count == 0:
        return ""
    if crlf_count == data.count(b"\n"):
        return "\r"
    return None
