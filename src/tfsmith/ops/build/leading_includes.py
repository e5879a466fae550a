"""Finds the headers of TensorFlow that a source starts with, which can be precompiled for it.

A precompiled header is read before the source. So it may hold only headers that the source is sure
to include, and it must repeat the macros that configure them, such as EIGEN_USE_THREADS.
"""

import re
from pathlib import Path

import msgspec

from tfsmith.cxx import conditions, sources
from tfsmith.cxx.lexer import Directive
from tfsmith.ops.build.source_tree import SourceFile, SourceTree
from tfsmith.ops.porting.headers import VERSION_HEADER, Headers

MAX_DEPTH = 100
# Only these are sure to mean the same when the source defines them a second time.
_SWITCHES = ("EIGEN_", "_USE_MATH", "NOMINMAX")
_STANDARD = re.compile(
    r"[a-z_]+|(assert|ctype|errno|float|inttypes|limits|math|omp|pthread|std[a-z]+|string|time"
    r"|unistd)\.h"
)


class LeadingIncludes(msgspec.Struct, frozen=True):
    """The `switches` are #define lines. Each of `headers` has the macros defined before it.

    It is `exact` if no code of the project's comes before any of the headers.
    """

    switches: tuple[str, ...]
    headers: dict[str, frozenset[str]]
    exact: bool


def of(source: Path, tree: SourceTree, headers: Headers) -> LeadingIncludes:
    """Return the includes of a source, up to the first code that follows one of TensorFlow's."""
    reader = _Reader(tree, headers)
    reader.read(tree.file(source), True, 0)
    return LeadingIncludes(tuple(reader.switches), reader.found, reader.exact)


class _Reader:
    """Follows a source's directives, and those of its own headers, in the compiler's order."""

    def __init__(self, tree: SourceTree, headers: Headers) -> None:
        self.tree, self.headers = tree, headers
        self.values = tree.command_macros()
        self.defined: set[str] = set()
        self.switches: list[str] = []
        self.found: dict[str, frozenset[str]] = {}
        self.seen: set[Path] = set()
        self.exact, self.after_code, self.after_wheel = True, False, False

    def read(self, file: SourceFile, certain: bool, depth: int) -> bool:
        """Return whether to go on after this file."""
        self.seen.add(file.path)
        branches, done = conditions.Branches(), 0
        for line in file.directives:
            if branches.active is not False and not self._passes(file.masked[done : line.start]):
                return False
            done = line.end
            known = self._known(line) | ({file.guard: None} if file.guard else {})
            if branches.follow(line.name, line.body, known) or branches.active is False:
                continue
            if not self._take(file, line, certain and bool(branches.active), depth):
                return False
        return self._passes(file.masked[done:])

    def _passes(self, code: str) -> bool:
        is_code = bool(code.strip("\ufeff \t\r\n"))
        self.after_code |= is_code
        return not (is_code and self.after_wheel)

    def _known(self, line: Directive) -> dict[str, str | None]:
        # The standard headers define no macro that a project would configure itself with.
        words = [] if self.after_wheel else re.findall(r"\b[A-Za-z]\w*", line.body)
        return {word: None for word in words if word not in self.defined} | self.values

    def _take(self, file: SourceFile, line: Directive, certain: bool, depth: int) -> bool:
        if line.name == "define":
            return self._define(file, line, certain)
        if line.name != "include":
            return (line.name, line.body) == ("pragma", "once")
        include = file.includes.get(line)
        if not include or file.in_braces(line.start) or depth > MAX_DEPTH:
            return False
        if include.own:
            return include.own in self.seen or self.read(
                self.tree.file(include.own), certain, depth + 1
            )
        name = include.name
        if name.startswith(sources.WHEEL_HEADERS):
            if not (self.headers.has(name) or self.headers.replacement(name)):
                return False
            self.after_wheel |= name != VERSION_HEADER
            if name == VERSION_HEADER and certain:
                self.values |= self.headers.version_numbers()
        elif not _STANDARD.fullmatch(name):
            return False
        if certain:
            self.found.setdefault(name, frozenset(self.defined))
            self.exact &= not self.after_code
        return True

    def _define(self, file: SourceFile, line: Directive, certain: bool) -> bool:
        name = line.macro
        self.values.pop(name, None)
        if certain:
            self.values[name] = line.body.removeprefix(name).strip()
        if not name.startswith(_SWITCHES) or name == file.guard:
            self.defined.add(name)
            return True
        if certain and not self.after_wheel and '"' not in line.body:
            self.switches.append(f"#define {line.body}")
            return True
        return False
