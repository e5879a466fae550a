"""Writes the ported copy of a source, which the compiler reads in place of the original.

A copy has the same lines as its original, after a #line that names the original. So messages,
`__FILE__` and debuggers all point at the user's own file. Each of the project's headers that needs
porting gets a copy too, as does each file that includes such a header.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from tfsmith import cache, disk
from tfsmith.ops.build.source_tree import Include
from tfsmith.ops.porting import rewriting
from tfsmith.ops.porting.patterns import Edit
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
    """Write the copies for one source and its headers. Returns each original's copy."""
    needed = {port.file.path for port in ports if port.rewrites or port.missing}
    while more := [
        port.file.path
        for port in ports
        if port.file.path not in needed
        and any(include.own in needed for include in port.file.includes.values())
    ]:
        needed.update(more)
    copies = {path: folder / _plain_name(path) for path in needed}
    for port in ports:
        if copy := copies.get(port.file.path):
            disk.write(copy, _text(port, copies, folder).encode(errors="surrogateescape"))
    return copies


def _text(port: FilePort, copies: dict[Path, Path], folder: Path) -> str:
    file, edits = port.file, port.edits
    for include in file.includes.values():
        name = file.text[include.start : include.end]
        if include.own in copies:
            name = f'"{copies[include.own].name}"'
        elif include.own:
            name = f"<{include.own}>" if '"' in str(include.own) else f'"{include.own}"'
        lines = f"#include {name}\n"
        if include in port.missing:
            lines = _unless_missing(include, lines, _line(file.path, file.line(include.start)))
        lines += _includes(port, include)
        # Further lines go into a header of their own, so that no line of the file moves.
        if lines.count("\n") > 1:
            name = f'"{cache.key(lines)}.h"'
            disk.write(folder / name.strip('"'), lines.encode(errors="surrogateescape"))
        edits.append(Edit(include.start, include.end, name))
    body = rewriting.applied(file.text, edits).removeprefix("\ufeff")
    return _includes(port, None) + _NO_DANGLING * bool(port.rewrites) + _line(file.path, 1) + body


def _unless_missing(include: Include, directive: str, line: str) -> str:
    """A missing header would end the compile at once. An #error lets it find the other faults."""
    error = f"#error {include.name}: No such file or directory"
    return f"#if __has_include(<{include.name}>)\n{directive}#else\n{line}{error}\n#endif\n"


def _includes(port: FilePort, after: Include | None) -> str:
    return "".join(f"#include <{header}>\n" for place, header in port.added if place == after)


def _line(path: Path, number: int) -> str:
    escaped = re.sub(r'[\\"?]', r"\\\g<0>", str(path))
    return f'#line {number} "{escaped}"\n'


def _plain_name(path: Path) -> str:
    plain = re.sub(r"[^\w.+]+", "_", path.name[-80:], flags=re.ASCII)
    return f"{cache.key(str(path).encode(errors='surrogateescape'))[:8]}-{plain}"
