"""Quotes a log's lines so that a person can read them: short, numbered and demangled."""

import re
from collections.abc import Iterable

from tfsmith.binaries import demangle as symbols
from tfsmith.explain.scanner import Line
from tfsmith.problems import printable

WIDTH = 300

_MANGLED = re.compile(r"(?<![\w?@$])(?:_?_Z\w{3,}|\?[\w?$]+@[\w?@$]+)", re.ASCII)
_SOURCE = re.compile(r" +\d* \|")
_INVISIBLE = re.compile("[\u200b-\u200f\u2028-\u202e\u2066-\u2069\ufeff]")


def demangle(name: str) -> str:
    """Return a C++ symbol as its source spells it. Any other name is returned as it is."""
    if _MANGLED.fullmatch(name):
        return symbols.demangle(name)
    return name


def readable(text: str) -> str:
    """Return text with nothing that moves a terminal's cursor or turns its direction."""
    return _INVISIBLE.sub("", printable(text)).replace("\t", " ").replace("\n", " ")


def quote(lines: Iterable[Line], width: int = WIDTH) -> list[str]:
    """Return each line with its number, followed by the first C++ name that it holds."""
    quoted = []
    for line in lines:
        text = readable(_shorten(line, width)).rstrip()
        if not text:
            continue
        # Source keeps its indent, so that a compiler's caret stays under its column.
        if not _SOURCE.match(text):
            text = text.lstrip()
        quoted.append(f"line {line.number}: {text}")
        if name := _demangled_name(line):
            quoted.append(f"  that is {name}")
    return quoted


def not_in(shown: Iterable[str], quoted: Iterable[str]) -> tuple[str, ...]:
    """Return the `quoted` lines, without those whose numbers are among the `shown` ones."""
    numbers = {line.partition(":")[0] for line in shown}
    return tuple(line for line in quoted if line.partition(":")[0] not in numbers)


def _demangled_name(line: Line) -> str | None:
    found = _MANGLED.search(line.text[line.start :].decode("ascii", "replace"))
    if not found:
        return None
    plain = demangle(found[0])
    if plain == found[0]:
        return None
    return plain


def _shorten(line: Line, width: int) -> str:
    """Keep the match, and as much on each side of it as fits."""
    matched = min(line.end - line.start, width)
    centred = line.start - (width - matched) // 2
    left = max(0, min(centred, len(line.text) - width))
    text = line.text[left : left + width].decode(errors="replace")
    if left:
        text = f"...{text}"
    if left + width < len(line.text):
        text = f"{text}..."
    return text
