"""Compiles the rules' patterns. They are RE2, so matching takes linear time on any log."""

import os
import re
import string
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import re2

from tfsmith.explain.rules import syntax

_SPELLINGS = {
    " ": r"(?:[ \t]|\xc2\xa0)+|[ \t]*\n[ \t>]*",
    r"\s": r"[ \t]",
    "`": r"""(?:['"`\\\x80-\xff]|&#39;|&quot;|&apos;)*""",
}
_TOKENS = re.compile(r"\\.|\[(?:\\.|[^]])+\]|[ `]")
_PHRASES = re.compile(r"%([a-z-]+)%")
_AUTOMATON_BYTES = 64 << 20
_LONGEST_GROUP = 1000


def _spell(match: "re.Match[str]") -> str:
    token = match[0]
    if token.startswith("[^"):  # a negated class must not cross a line
        return "[^\\n" + token[2:]
    if token.startswith("["):
        return token.replace(r"\s", r" \t")
    if token in _SPELLINGS:
        return f"(?:{_SPELLINGS[token]})"
    return token


def _translate(pattern: str) -> bytes:
    """Return a rule's pattern as plain RE2.

    A space stands for any blanks or a wrapped line's end, and is the only way to cross a line.
    A backquote stands for any quotation marks or none, and %name% for a phrase of syntax.toml.
    """
    while _PHRASES.search(pattern):
        pattern = _PHRASES.sub(lambda name: f"(?:{syntax().phrases[name[1]]})", pattern)
    return b"(?m)" + _TOKENS.sub(_spell, pattern).encode()


def _options(memory: int) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.case_sensitive = False
    options.log_errors = False
    options.max_mem = memory
    return options


@cache
def compiled(pattern: str) -> "re.Pattern[bytes]":
    """Return one pattern, ready to search bytes."""
    found: re.Pattern[bytes] = re2.compile(_translate(pattern), _options(1 << 21))
    return found


def matches(pattern: str, text: bytes) -> bool:
    """Return whether a pattern occurs in `text`."""
    return compiled(pattern).search(text) is not None


def named_groups(found: "re.Match[bytes]") -> dict[str, str]:
    """Return the groups that matched. A digit at the end of a group's name is dropped."""
    groups = {}
    for name, value in found.groupdict().items():
        if value:
            fact = os.fsdecode(name).rstrip(string.digits)
            groups[fact] = value[:_LONGEST_GROUP].decode(errors="replace")
    return groups


@cache
def pattern_set(patterns: Sequence[str]) -> Callable[[bytes], list[str]]:
    """Return a function that tells, in one pass over a text, which of `patterns` it holds."""
    together = re2.Set.SearchSet(_options(_AUTOMATON_BYTES))
    for pattern in patterns:
        together.Add(_translate(pattern))
    together.Compile()
    return lambda text: [patterns[index] for index in together.Match(text) or ()]
