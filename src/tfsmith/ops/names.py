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
    names = []
    all_plain = True
    for text in map(sources.code, filter(Path.is_file, files)):
        for match in _WRITTEN.finditer(text):
            name = _name(match)
            names.append(name)
            if not name or _under_condition(text, match.start()):
                all_plain = False
    if preprocess and not all_plain:
        expanded = _LINE_MARK.sub("", process.run(preprocess, cwd=cwd).output)
        names = [_name(match) for match in _EXPANDED.finditer(expanded)]
    return sorted(set(filter(None, names)))


def _name(match: re.Match[str]) -> str:
    """Return the name in a registration, or "" if it is not made of string literals alone."""
    literals, following = match.groups()
    if following not in ",)":
        return ""
    return "".join(re.findall(r'"([^"]*)"', literals))


def _under_condition(text: str, offset: int) -> bool:
    conditions = _CONDITION.findall(text, 0, offset)
    return conditions.count("if") != conditions.count("endif")
