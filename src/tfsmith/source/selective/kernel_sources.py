"""Finds, in a tree, the sources that register an op's kernels and the Bazel targets that hold them.

BUILD files are read as Python, of which their language is a subset, so that `plan` needs no Bazel.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tfsmith.cxx import sources

KERNELS = "tensorflow/core/kernels"
_NOT_FOR_CPU = re.compile(r"test|benchmark|\.cu\.|_gpu\b|/mlir_generated/|/fuzzing/")
_REGISTERED = re.compile(r'\b(?:Name|REGISTER\w*)\([^;"{}]{0,200}"(\w+)"')
# A header with this ending can hold the macro that registers an op, for several sources to use.
_SHARED_HEADER = "_impl.h"
_QUOTED = re.compile(rb'"([\w/.]+)(?=")')
_LIBRARY_RULES = ("cc_library", "tf_kernel_library", "tf_mkl_kernel_library")
_FOR_PHONES = re.compile("android|portable|mobile")
# A source with such an ending holds an op's kernels for these types alone.
_TYPES_OF_ENDING = {
    "bfloat16": "bfloat16",
    "complex": "complex",
    "double": "double",
    "float": r"\bfloat",
    "half": "half",
    "int32": "int32",
    "int8": "int8",
}


class _File(NamedTuple):
    """What a file's code says: the ops that it names in a registration, and what it includes."""

    ops: frozenset[str]
    includes: frozenset[str]
    registers: bool


class _Library(NamedTuple):
    """A Bazel target. It takes the sources that start with `prefix`, and those that it lists."""

    name: str
    prefix: str
    listed: list[str]


class Index:
    """The ops that have a kernel under tensorflow/core/kernels.

    Reading every file as C++ would take seconds. So a file is read in that way only once it is
    asked about a name that it has in quotes.
    """

    def __init__(self, tree: Path) -> None:
        self._tree = tree
        self._quoting: dict[bytes, list[str]] = defaultdict(list)
        self._read: dict[str, _File] = {}
        for file in (tree / KERNELS).rglob("*"):
            name = file.relative_to(tree).as_posix()
            if name.endswith((".cc", _SHARED_HEADER)) and not _NOT_FOR_CPU.search(name):
                for word in set(_QUOTED.findall(file.read_bytes())):
                    self._quoting[word].append(name)

    def __contains__(self, op: str) -> bool:
        return any(map(self._label, self._registering(op)))

    def sources(self, op: str, class_name: str) -> Iterator[tuple[str, str]]:
        """Yield the label and the path of each source that may register this class for the op."""
        names = self._registering(op)
        may_be_split_by_type = len(names) > 1 and "<" in class_name
        for name in names:
            if may_be_split_by_type and _is_for_other_types(name, class_name):
                continue
            if label := self._label(name):
                yield label, name

    def _registering(self, op: str) -> list[str]:
        found = set()
        for name in self._files_quoting(op):
            if op not in self._file(name).ops:
                continue
            if name.endswith(_SHARED_HEADER):
                found.update(self._including(name))
            else:
                found.add(name)
        return sorted(name for name in found if self._gives_kernels(name, op))

    def _including(self, header: str) -> list[str]:
        return [name for name in self._files_quoting(header) if header in self._file(name).includes]

    def _gives_kernels(self, name: str, op: str) -> bool:
        # oneDNN's sources also register some plain ops, as placeholders for their own.
        is_placeholder = "/mkl/" in name and not op.startswith("_Mkl")
        return name.endswith(".cc") and self._file(name).registers and not is_placeholder

    def _files_quoting(self, word: str) -> list[str]:
        return self._quoting.get(word.encode(), [])

    def _file(self, name: str) -> _File:
        if name not in self._read:
            code = sources.code(self._tree / name)
            self._read[name] = _File(
                ops=frozenset(_REGISTERED.findall(code)),
                includes=frozenset(header for _, header in sources.INCLUDE.findall(code)),
                registers="REGISTER" in code,
            )
        return self._read[name]

    def _label(self, name: str) -> str | None:
        package = next(
            each for each in Path(name).parents if (self._tree / each / "BUILD").exists()
        )
        source = Path(name).relative_to(package).as_posix()
        holders = [one for one in _libraries(self._tree / package / "BUILD") if _holds(one, source)]
        if not holders:
            return None
        best = max(holders, key=lambda library: _closeness(library, source))
        return f"//{package.as_posix()}:{best.name}"


def _is_for_other_types(name: str, class_name: str) -> bool:
    ending = Path(name).stem.rpartition("_")[2]
    return ending in _TYPES_OF_ENDING and not re.search(_TYPES_OF_ENDING[ending], class_name)


def _holds(library: _Library, source: str) -> bool:
    has_prefix = bool(library.prefix) and source.startswith(library.prefix)
    return has_prefix or source in library.listed


def _closeness(library: _Library, source: str) -> tuple[bool, int, int, str]:
    """A target that lists the source wins, then the longest prefix, then the fewest sources."""
    return source in library.listed, len(library.prefix), -len(library.listed), library.name


@cache
def _libraries(build: Path) -> list[_Library]:
    found = []
    for statement in ast.parse(build.read_bytes()).body:
        match statement:
            case ast.Expr(ast.Call(ast.Name(rule), _, keywords)) if rule in _LIBRARY_RULES:
                given = {each.arg: _strings(each.value) for each in keywords}
                name = "".join(given.get("name", ()))
                prefix = "".join(given.get("prefix", ()))
                if not _FOR_PHONES.search(name):
                    found.append(_Library(name, prefix, given.get("srcs", [])))
    return found


def _strings(node: ast.AST) -> list[str]:
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [value for value in constants if isinstance(value, str)]
