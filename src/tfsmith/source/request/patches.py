"""Reads a user's patch, and gives its lines the endings of the files that it changes."""

import re
from pathlib import Path

from tfsmith.problems import TfsmithError
from tfsmith.source.request import Patch

MAX_BYTES = 32 << 20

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
    text = re.sub(r"\x1b\[[\d;]*m", "", text)  # as `git diff --color` writes it
    if "\0" in text or not (hunk := re.search(r"^@@ -\d.*", text, re.MULTILINE)):
        raise TfsmithError.of("patch-invalid", file=file, reason="it holds no unified diff")
    # diff ends its own lines with LF alone. If they have a CR, an editor gave every line one.
    if hunk[0].endswith("\r"):
        text = text.replace("\r\n", "\n")
    return Patch(file.name, text if text.endswith("\n") else text + "\n")


def fitted(patch: Patch, tree: Path) -> Patch:
    """Return the patch with CRLF in the hunks of each file that has it, and LF in the others."""
    lines, ending, old, new = patch.text.split("\n"), None, 0, 0
    for number, line in enumerate(lines[:-1]):
        if (old > 0 or new > 0) and not line.startswith("\\"):
            old, new = old - (line[:1] != "+"), new - (line[:1] != "-")
            if ending is not None and not lines[number + 1].startswith("\\"):
                lines[number] = (line.removesuffix("\r") or " ") + ending
            continue
        lines[number] = line.removesuffix("\r")
        if line.startswith("--- "):
            ending = _ending(tree, line[4:].partition("\t")[0].strip().partition("/")[2])
        elif hunk := _HUNK.match(line):
            old, new = int(hunk[1] or 1), int(hunk[2] or 1)
    return Patch(patch.name, "\n".join(lines))


def _ending(tree: Path, name: str) -> str | None:
    """Returns what comes before each LF, or None if the file is new or mixes the two."""
    if not name or ".." in Path(name).parts or not (tree / name).is_file():
        return None
    data = (tree / name).read_bytes()
    return {data.count(b"\n"): "\r", 0: ""}.get(data.count(b"\r\n"))
