"""`tfsmith op port`: shows the porting of a project as a diff, and applies it to the files."""

import difflib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tfsmith import disk
from tfsmith.installs import Installation
from tfsmith.ops.build.source_tree import SourceTree
from tfsmith.ops.porting import rewriting
from tfsmith.ops.porting.headers import Headers
from tfsmith.ops.porting.patterns import Edit
from tfsmith.ops.porting.porter import FilePort, Porter
from tfsmith.ops.porting.rewriting import Blocker
from tfsmith.ops.project import Project
from tfsmith.problems import TfsmithError

_LINE_BREAK = re.compile(r"\r\n?|\n")


class FileChange(msgspec.Struct, frozen=True):
    """A file's content before and after porting, and the old forms that were replaced in it."""

    file: Path
    old: bytes
    new: bytes
    ported: tuple[str, ...]

    def diff(self, folder: Path) -> bytes:
        """Return the change as a patch, for `git apply` or `patch -p1` in a folder."""
        inside = self.file.is_relative_to(folder)
        name = os.fsencode(
            Path(os.path.relpath(self.file, folder)).as_posix() if inside else self.file
        )
        # A tab ends a name that has spaces in it.
        names = [side + name.lstrip(b"/") + b"\t" * (b" " in name) for side in (b"a/", b"b/")]
        old, new = (re.findall(rb"[^\n]*\n|[^\n]+", text) for text in (self.old, self.new))
        lines = difflib.diff_bytes(difflib.unified_diff, old, new, names[0], names[1])
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def plan(
    projects: Sequence[Project], installation: Installation
) -> tuple[list[FileChange], list[Blocker]]:
    """Return the changes that porting makes, and the lines that it cannot port. Writes nothing."""
    ports: dict[str, FilePort] = {}
    for project in projects:
        porter = Porter(SourceTree(project, project.flags), Headers.of(installation))
        for source in project.sources:
            ports |= {os.path.realpath(port.file.path): port for port in porter.port(source)}
    changes = [
        FileChange(port.file.path, _bytes(port.file.text), _bytes(_text(port)), tuple(port.names))
        for port in ports.values()
        if port.names
    ]
    return changes, sorted(blocker for port in ports.values() for blocker in port.blockers)


def apply(changes: Sequence[FileChange]) -> None:
    """Write the changes. Raises TfsmithError, and writes nothing, if a file cannot take its own."""
    for change in changes:
        real = change.file.resolve()
        if not (os.access(real, os.W_OK) and os.access(real.parent, os.W_OK)):
            raise TfsmithError.of("port-not-applied", file=change.file, reason="is read-only")
        if real.read_bytes() != change.old:
            reason = "was changed while it was being ported"
            raise TfsmithError.of("port-not-applied", file=change.file, reason=reason)
    for change in changes:
        with disk.replacing(change.file.resolve()) as draft:
            draft.write_bytes(change.new)
            shutil.copymode(change.file, draft)


def _text(port: FilePort) -> str:
    text = port.file.text
    edits = [Edit(include.start + 1, include.end - 1, new) for include, new in port.moved]
    ending = "\r\n" if "\r\n" in text else "\n"
    line_ends = {include: line.end for line, include in port.file.includes.items()}
    for after, header in port.added:
        # The end of the directive is past any comment, and a comment can hide the line's CR.
        line_break = after and _LINE_BREAK.search(text, line_ends[after])
        at = line_break.end() if line_break else int(text.startswith("\ufeff"))
        edits.append(Edit(at, at, f'#include "{header}"{ending}'))
    return rewriting.applied(text, [*edits, *port.edits])


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
