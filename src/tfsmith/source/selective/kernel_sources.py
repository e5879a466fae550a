"""Finds, in a tree, the sources that register an op's kernels and the Bazel targets that hold them.

BUILD files are read as Python, of which their language is a subset, so that `plan` needs no Bazel.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

KERNELS = "tensorflow/core/kernels"
_NOT_FOR_CPU = re.compile(r"test|benchmark|\.cu\.|_gpu\b|/mlir_generated/|/fuzzing/")
_REGISTERED = re.compile(r'\b(?:Name|REGISTER\w*)\([^;"{}]{0,200}"(\w+)"')
_INCLUDED = re.compile(r'^#include "(tensorflow/core/kernels/[^"]+_impl\.h)"', re.MULTILINE)
_LIBRARY_RULES = ("cc_library", "tf_kernel_library", "tf_mkl_kernel_library")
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


class Index:
    """The ops that have a kernel under tensorflow/core/kernels."""

    def __init__(self, tree: Path) -> None:
        self._tree = tree
        texts = {
            name: file.read_text("latin-1")
            for file in sorted((tree / KERNELS).rglob("*"))
            if file.suffix in (".cc", ".h")
            and not _NOT_FOR_CPU.search(name := file.relative_to(tree).as_posix())
        }
        named = {name: set(_REGISTERED.findall(text)) for name, text in texts.items()}
        self._files: dict[str, list[str]] = defaultdict(list)
        for name, text in texts.items():
            if name.endswith(".cc") and "REGISTER" in text:
                # A header can hold the macro that registers an op, for several sources to use.
                ops = named[name].union(*(named.get(h, ()) for h in _INCLUDED.findall(text)))
                # oneDNN's sources also register some plain ops, as placeholders for their own.
                for op in (op for op in ops if "/mkl/" not in name or op.startswith("_Mkl")):
                    self._files[op].append(name)

    def __contains__(self, op: str) -> bool:
        return any(map(self._label, self._files.get(op, ())))

    def sources(self, op: str, class_name: str) -> Iterator[tuple[str, str]]:
        """Yield the label and the path of each source that may register this class for the op."""
        for name in self._files.get(op, ()):
            ending = _TYPES_OF_ENDING.get(Path(name).stem.rpartition("_")[2], "")
            by_type = len(self._files[op]) > 1 and "<" in class_name
            if (not by_type or re.search(ending, class_name)) and (label := self._label(name)):
                yield label, name

    def _label(self, name: str) -> str | None:
        package = next(
            each for each in Path(name).parents if (self._tree / each / "BUILD").exists()
        )
        source = Path(name).relative_to(package).as_posix()
        # A target that lists the source wins, and then the one with the longest prefix.
        holders = [
            (source in listed, len(prefix), -len(listed), target)
            for target, prefix, listed in _libraries(self._tree / package / "BUILD")
            if source in listed or (prefix and source.startswith(prefix))
        ]
        return f"//{package.as_posix()}:{max(holders)[-1]}" if holders else None


@cache
def _libraries(build: Path) -> list[tuple[str, str, list[str]]]:
    """Returns each library's name, the prefix of the sources that it takes, and those it lists."""
    found = []
    for statement in ast.parse(build.read_bytes()).body:
        match statement:
            case ast.Expr(ast.Call(ast.Name(rule), _, keywords)) if rule in _LIBRARY_RULES:
                given = {each.arg: _strings(each.value) for each in keywords}
                name = "".join(given.get("name", ()))
                if not re.search("android|portable|mobile", name):
                    found.append((name, "".join(given.get("prefix", ())), given.get("srcs", [])))
    return found


def _strings(node: ast.AST) -> list[str]:
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [value for value in constants if isinstance(value, str)]
