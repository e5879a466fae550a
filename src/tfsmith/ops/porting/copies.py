"""Writes the ported copy of a source, which the compiler reads in place of the original.

A copy has the same lines as its original, after a #line that names the original. So messages,
`__FILE__` and debuggers all point at the user's own file. Each of the project's headers that needs
porting gets a copy too, as does each file that includes such a header.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from tfsmith import cache, disk
from tfsmith.cxx import sources
from tfsmith.ops.build.source_tree import Include
from tfsmith.ops.porting import editing
from tfsmith.ops.porting.editing import Edit
from tfsmith.ops.porting.porter import FilePort

# A rewritten expression can be a temporary where the old one was a reference. Returning that by
# reference must stop the build.
_NO_DANGLING = """\
#if defined(__clang__)
#pragma clang diagnostic error "-Wreturn-stack-address"
#elif defined(__GNUC__)
#pragma GCC diagnostic error "-Wreturn-local-addr"
#endif
"""


def write(ports: Sequence[FilePort], folder: Path) -> dict[Path, Path]:
    """Write the copies for one source and its headers. Return each original's copy."""
    copies = {path: folder / _plain_name(path) for path in _needing_copies(ports)}
    for port in ports:
        if copy := copies.get(port.file.path):
            disk.write(copy, sources.encode(_text(port, copies, folder)))
    return copies


def _needing_copies(ports: Sequence[FilePort]) -> set[Path]:
    """Return the files that change, and every file that reaches one through its includes."""
    needed: set[Path] = set()
    more = {port.file.path for port in ports if port.rewrites or port.missing}
    while more:
        needed |= more
        includers = {port.file.path for port in ports if _includes_any(port, more)}
        more = includers - needed
    return needed


def _includes_any(port: FilePort, headers: set[Path]) -> bool:
    return any(include.own in headers for include in port.file.includes.values())


def _text(port: FilePort, copies: dict[Path, Path], folder: Path) -> str:
    file = port.file
    edits = port.edits
    for include in file.includes.values():
        name = _name_in_copy(port, include, copies)
        lines = f"#include {name}\n"
        if include in port.missing:
            lines = _unless_missing(include, lines, _line(file.path, file.line(include.start)))
        lines += _added_includes(port, after=include)
        # Further lines go into a header of their own, so that no line of the file moves.
        if lines.count("\n") > 1:
            header = f"{cache.key(lines)}.h"
            disk.write(folder / header, sources.encode(lines))
            name = f'"{header}"'
        edits.append(Edit(include.start, include.end, name))
    preamble = _added_includes(port, after=None)
    if port.rewrites:
        preamble += _NO_DANGLING
    body = editing.applied(file.text, edits).removeprefix(sources.BOM)
    return preamble + _line(file.path, 1) + body


def _name_in_copy(port: FilePort, include: Include, copies: dict[Path, Path]) -> str:
    """Return how the copy, which lies in another folder, names a header. It has its quotes."""
    if not include.own:
        return port.file.text[include.start : include.end]
    if include.own in copies:
        return f'"{copies[include.own].name}"'
    if '"' in str(include.own):
        return f"<{include.own}>"
    return f'"{include.own}"'


def _unless_missing(include: Include, directive: str, line: str) -> str:
    """Return an #include that gives an #error if its header is missing.

    A missing header would end the compile at once. After an #error, the other faults are found.
    """
    error = f"#error {include.name}: No such file or directory"
    return f"#if __has_include(<{include.name}>)\n{directive}#else\n{line}{error}\n#endif\n"


def _added_includes(port: FilePort, after: Include | None) -> str:
    return "".join(f"#include <{header}>\n" for place, header in port.added if place == after)


def _line(path: Path, number: int) -> str:
    escaped = re.sub(r'[\\"?]', r"\\\g<0>", str(path))
    return f'#line {number} "{escaped}"\n'


def _plain_name(path: Path) -> str:
    plain = re.sub(r"[^\w.+]+", "_", path.name[-80:], flags=re.ASCII)
    place = cache.key(sources.encode(str(path)))[:8]
    return f"{place}-{plain}"
