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
    """The headers that a source starts with, each with the macros that are defined before it.

    `switches` are the #define lines that configure the headers. It is `exact` if no code of the
    project's comes before any of the headers.
    """

    switches: tuple[str, ...]
    headers: dict[str, frozenset[str]]
    exact: bool


def of(source: Path, tree: SourceTree, headers: Headers) -> LeadingIncludes:
    """Return the includes of a source, up to the first code that follows one of TensorFlow's."""
    reader = _Reader(tree, headers)
    reader.read(tree.file(source), certain=True, depth=0)
    return LeadingIncludes(tuple(reader.switches), reader.found, reader.exact)


class _Reader:
    """Follows a source's directives, and those of its own headers, in the compiler's order.

    The methods that read return whether to go on. `certain` says that a line is sure to be
    compiled.
    """

    def __init__(self, tree: SourceTree, headers: Headers) -> None:
        self.tree = tree
        self.headers = headers
        self.values = tree.command_macros()
        self.defined: set[str] = set()
        self.switches: list[str] = []
        self.found: dict[str, frozenset[str]] = {}
        self.seen: set[Path] = set()
        self.exact = True
        self.after_code = False
        self.after_wheel = False

    def read(self, file: SourceFile, certain: bool, depth: int) -> bool:
        self.seen.add(file.path)
        branches = conditions.Branches()
        done = 0
        for line in file.directives:
            if branches.active is not False and not self._read_code(file.masked[done : line.start]):
                return False
            done = line.end
            is_conditional = branches.follow(line.name, line.body, self._macros(file, line))
            if is_conditional or branches.active is False:
                continue
            if not self._read_directive(file, line, certain and bool(branches.active), depth):
                return False
        return self._read_code(file.masked[done:])

    def _macros(self, file: SourceFile, line: Directive) -> conditions.Macros:
        """Return what is known of the macros at a directive."""
        macros: dict[str, str | None] = {}
        # The standard headers define no macro that a project would configure itself with.
        if not self.after_wheel:
            words = set(re.findall(r"\b[A-Za-z]\w*", line.body))
            macros = dict.fromkeys(words - self.defined)
        macros |= self.values
        if file.guard:
            macros[file.guard] = None
        return macros

    def _read_code(self, code: str) -> bool:
        if not code.strip(f"{sources.BOM} \t\r\n"):
            return True
        self.after_code = True
        return not self.after_wheel

    def _read_directive(self, file: SourceFile, line: Directive, certain: bool, depth: int) -> bool:
        if line.name == "define":
            return self._read_define(file, line, certain)
        if line.name == "pragma":
            return line.body == "once"
        include = file.includes.get(line)
        if not include or file.in_braces(line.start) or depth > MAX_DEPTH:
            return False
        if not include.own:
            return self._read_outside_header(include.name, certain)
        if include.own in self.seen:
            return True
        return self.read(self.tree.file(include.own), certain, depth + 1)

    def _read_outside_header(self, name: str, certain: bool) -> bool:
        if not self._can_precompile(name):
            return False
        if name == VERSION_HEADER:
            if certain:
                self.values |= self.headers.version_numbers()
        elif name.startswith(sources.WHEEL_HEADERS):
            self.after_wheel = True
        if certain:
            self.found.setdefault(name, frozenset(self.defined))
            if self.after_code:
                self.exact = False
        return True

    def _can_precompile(self, name: str) -> bool:
        if name.startswith(sources.WHEEL_HEADERS):
            return bool(self.headers.has(name) or self.headers.replacement(name))
        return bool(_STANDARD.fullmatch(name))

    def _read_define(self, file: SourceFile, line: Directive, certain: bool) -> bool:
        name = line.macro
        self.values.pop(name, None)
        if certain:
            self.values[name] = line.body.removeprefix(name).strip()
        is_switch = name.startswith(_SWITCHES) and name != file.guard
        if not is_switch:
            self.defined.add(name)
            return True
        # The line is masked, so the text of a literal in it could not be repeated.
        repeatable = certain and not self.after_wheel and '"' not in line.body
        if repeatable:
            self.switches.append(f"#define {line.body}")
        return repeatable
