"""Finds the names of the ops that a source registers, without loading it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfsmith import process
from tfsmith.cxx import sources

_LITERALS = r'\s*\(\s*((?:"[^"\n]*"\s*)*)(.)'
_WRITTEN = re.compile(
    r"\b(?:REGISTER_OP|REGISTER_SYSTEM_OP|TFSMITH_OP|TF_NewOpDefinitionBuilder)" + _LITERALS
)
_EXPANDED = re.compile(
    r"\b(?:OpDefBuilderWrapper(?:<[^>]*>)?|tfsmith::Op|TF_NewOpDefinitionBuilder)" + _LITERALS
)
_LINE_MARK = re.compile(r"^#.*", re.MULTILINE)
_CONDITION = re.compile(r"^\s*#\s*(if|endif)", re.MULTILINE)


def registered(files: Iterable[Path], preprocess: Sequence[str] | None, cwd: Path) -> list[str]:
    """Return the ops of one source, given its text and that of its own headers in `files`.

    Where a macro makes a name, or a condition guards it, the `preprocess` command settles it.
    """
    names, plain = [], True
    for text in map(sources.code, filter(Path.is_file, files)):
        for match in _WRITTEN.finditer(text):
            names.append(_name(match))
            conditions = _CONDITION.findall(text, 0, match.start())
            plain &= bool(names[-1]) and conditions.count("if") == conditions.count("endif")
    if not plain and preprocess:
        expanded = _LINE_MARK.sub("", process.run(preprocess, cwd=cwd).output)
        names = [_name(match) for match in _EXPANDED.finditer(expanded)]
    return sorted(set(filter(None, names)))


def _name(match: re.Match[str]) -> str:
    return "".join(re.findall(r'"([^"]*)"', match[1])) if match[2] in ",)" else ""
