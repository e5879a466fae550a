"""Matches the patterns of api_changes.toml against tokens."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tfsmith.cxx import lexer
from tfsmith.cxx.lexer import word_at
from tfsmith.releases import api_changes

OBJECT = "$object"
IDENTIFIERS = ("$name", "$variable", "$view")
KEYWORDS = frozenset(
    ("return", "else", "if", "while", "for", "switch", "case", "do", "throw", "new", "delete")
) | {"co_return", "and", "or", "not", "define"}
MAX_SPAN = 2000
"""The most tokens that one argument or one object can have."""
PART = re.compile(r"\w*\$\w+|\w+|::|->|\S")
"""One part of a pattern: a token, or a placeholder such as `$object`."""
_OPENERS = {")": "(", "]": "[", "}": "{", ">": "<"}
_NEVER_IN_TEMPLATE = (";", "{", "}", "&&", "||")

Span = tuple[int, int]
"""The index of a first token, and the index after the last."""


class Pattern(NamedTuple):
    """A pattern's parts. The part at the index `anchor` can be any of the names in `anchors`."""

    parts: tuple[str, ...]
    anchor: int
    anchors: frozenset[str]


class Match(NamedTuple):
    """One place where a pattern matches, with the tokens of each of its parts."""

    pattern: Pattern
    spans: list[Span]

    @property
    def first(self) -> int:
        """The index of the first token."""
        return self.spans[0][0]

    @property
    def anchor(self) -> int:
        """The index of the token that matched the pattern's anchor."""
        return self.spans[self.pattern.anchor][0]

    @property
    def by_part(self) -> dict[str, Span]:
        """The tokens of each part, by the part's text."""
        return dict(zip(self.pattern.parts, self.spans, strict=True))


@cache
def compiled(text: str) -> Pattern:
    """Return a pattern. Its anchor is the first part that can only be a name of TensorFlow's."""
    parts = tuple(PART.findall(text))
    first = 0
    if OBJECT in parts:
        first = parts.index(OBJECT)
    for index in range(first, len(parts)):
        choices = _choices(parts[index])
        only_names = all(len(choice) == 1 and choice[0].isidentifier() for choice in choices)
        if choices and only_names:
            return Pattern(parts, index, frozenset(choice[0] for choice in choices))
    raise ValueError(f"the pattern `{text}` has no name in it")


def match(pattern: Pattern, words: Sequence[str], at: int) -> Match | None:
    """Return the match that has the pattern's anchor at the token `at`, if there is one."""
    spans = []
    end = at
    for part in reversed(pattern.parts[: pattern.anchor]):
        start = _start_of(part, words, end)
        if start is None:
            return None
        spans.append((start, end))
        end = start
    spans.reverse()
    for part in pattern.parts[pattern.anchor :]:
        stop = _end_of(part, words, at)
        if stop is None:
            return None
        spans.append((at, stop))
        at = stop
    return Match(pattern, spans)


def opener(words: Sequence[str], close: int) -> int | None:
    """Return the index of the bracket that the one at `close` closes."""
    closer = words[close]
    depth = 0
    for index in range(close, max(close - MAX_SPAN, -1), -1):
        word = words[index]
        if word == closer:
            depth += 1
        elif word == _OPENERS[closer]:
            depth -= 1
        if not depth:
            return index
        if closer == ">" and word in _NEVER_IN_TEMPLATE:
            break
    return None


@cache
def _choices(part: str) -> list[list[str]]:
    """Return each run of tokens that a part can stand for. An open placeholder has none."""
    texts = [part]
    if part.startswith("$"):
        texts = api_changes.words().get(part[1:], [])
    return [[token.text for token in lexer.tokens(text)] for text in texts]


def _end_of(part: str, words: Sequence[str], start: int) -> int | None:
    if choices := _choices(part):
        for choice in choices:
            end = start + len(choice)
            if words[start:end] == choice:
                return end
        return None
    if part not in IDENTIFIERS:
        return _argument_end(words, start)
    if word_at(words, start).isidentifier():
        return start + 1
    return None


def _argument_end(words: Sequence[str], start: int) -> int | None:
    depth = 0
    for index in range(start, min(len(words), start + MAX_SPAN)):
        word = words[index]
        if not depth and word in (",", ")", "]", "}", ";"):
            if index == start:
                return None
            return index
        if word in ("(", "[", "{"):
            depth += 1
        elif word in (")", "]", "}"):
            depth -= 1
    return None


def _start_of(part: str, words: Sequence[str], end: int) -> int | None:
    if choices := _choices(part):
        for choice in choices:
            start = end - len(choice)
            if words[start:end] == choice:
                return start
        return None
    if part not in IDENTIFIERS:
        return _object_start(words, end)
    if word_at(words, end - 1).isidentifier():
        return end - 1
    return None


def _object_start(words: Sequence[str], end: int) -> int | None:
    """Return where an expression such as `a::b<c>(d)[e].f` starts, given where it ends."""
    start = end
    while start > max(0, end - MAX_SPAN):
        if _follows_brackets(words, start, end):
            opening = opener(words, start - 1)
            if opening is None:
                return None
            # The first parentheses of `if (a) (b).c` belong to the statement, and are no call.
            of_statement = word_at(words, opening - 1) in ("if", "while", "for", "switch")
            if of_statement and start < end:
                break
            start = opening
        elif _is_name(words[start - 1]):
            start = _name_start(words, start - 1)
            if word_at(words, start - 1) not in (".", "->", "::"):
                break
            start -= 1
        else:
            break
    if start == end or words[start] in (".", "->", "[", "<"):
        return None
    return start


def _follows_brackets(words: Sequence[str], start: int, end: int) -> bool:
    previous = words[start - 1]
    if previous != ">":
        return previous in (")", "]")
    # A `>` ends template arguments only before a call or a `::`. Elsewhere it is a comparison.
    called = start < end and words[start] == "("
    return called or words[start] == "::"


def _is_name(word: str) -> bool:
    return word.isidentifier() and word not in KEYWORDS


def _name_start(words: Sequence[str], index: int) -> int:
    """Return where a name starts, counting the keyword in `a.template b<c>()`."""
    if word_at(words, index - 1) == "template":
        return index - 1
    return index
