"""A project's own sources and headers, each read once, and the includes that connect them."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tfsmith.cxx import lexer, sources
from tfsmith.cxx.lexer import Directive
from tfsmith.ops.project import Project

MAX_BYTES = 8 << 20
"""A larger file is generated data. It is compiled as it is, and not read here."""
_NAME = re.compile(r'"([^"\n]+)"|<([^>\n]+)>')


class Include(NamedTuple):
    """An #include: the name as written, the offsets of its quotes, and the project's own file."""

    name: str
    start: int
    end: int
    own: Path | None


class SourceFile:
    """One file. `text` encodes back to the same bytes, whatever the file's encoding is."""

    def __init__(self, path: Path, search: Sequence[Path]) -> None:
        self.path = path
        self._search = search
        self.text = ""
        if path.stat().st_size <= MAX_BYTES:
            self.text = sources.read(path)
        self.masked = lexer.mask(self.text)
        self.directives = lexer.directives(self.masked)

    @cached_property
    def includes(self) -> dict[Directive, Include]:
        """Each #include that names its file without a macro, under whatever condition."""
        found = {}
        for line in self.directives:
            if line.name != "include":
                continue
            if match := _NAME.match(self.text, line.at):
                name = match[1] or match[2]
                mark = match[0][0]
                own = sources.own_header(name, mark, self.path, self._search)
                found[line] = Include(name, *match.span(), own)
        return found

    def line(self, offset: int) -> int:
        """Return the number of the line that holds an offset, counting from 1."""
        return bisect_right(self._line_starts, offset)

    def in_braces(self, offset: int) -> bool:
        """Return whether an offset is inside a namespace, a class or a function."""
        return self.masked.count("{", 0, offset) != self.masked.count("}", 0, offset)

    @cached_property
    def guard(self) -> str | None:
        """The macro that keeps a header from being included twice."""
        lines = [line for line in self.directives if line.name != "pragma"][:2]
        if [line.name for line in lines] != ["ifndef", "define"]:
            return None
        test, definition = lines
        defines_tested_macro = definition.body.split()[:1] == [test.body]
        code_at_end = self.masked[self.directives[-1].end :].strip()
        if defines_tested_macro and not code_at_end:
            return test.body
        return None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text))]


class SourceTree:
    """The files that a project's sources reach. `flags` are the user's compiler flags."""

    def __init__(self, project: Project, flags: Sequence[str]) -> None:
        self.project = project
        self._flags = list(_joined(flags))
        named = [project.root / flag[2:] for flag in self._flags if flag.startswith("-I")]
        self._search = [*project.includes, *(Path(os.path.abspath(one)) for one in named)]
        self._files: dict[Path, SourceFile] = {}

    def file(self, path: Path) -> SourceFile:
        """Return one of the files."""
        if path not in self._files:
            self._files[path] = SourceFile(path, self._search)
        return self._files[path]

    def reached(self, source: Path) -> list[SourceFile]:
        """Return a source, and each header of the project's that it may include."""
        paths = [source]
        seen = {source}
        for path in paths:
            for include in self.file(path).includes.values():
                if include.own and include.own not in seen:
                    seen.add(include.own)
                    paths.append(include.own)
        return list(map(self.file, paths))

    def command_macros(self) -> dict[str, str | None]:
        """Return the macros that the project's settings and the user's flags define or undefine."""
        macros: dict[str, str | None] = {}
        defines = [f"-D{define}" for define in self.project.defines]
        for flag in (*defines, *self._flags):
            name, equals, value = flag[2:].partition("=")
            if flag.startswith("-U"):
                macros[name] = None
            elif flag.startswith("-D"):
                macros[name] = value if equals else "1"
        return macros


def _joined(flags: Sequence[str]) -> Iterator[str]:
    """Yield the flags, with `-I DIR` and its like as one word."""
    words = iter(flags)
    for word in words:
        if word in ("-I", "-D", "-U"):
            yield word + next(words, "")
        else:
            yield word
