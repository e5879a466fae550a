"""Matches the patterns of api_changes.toml against tokens, and turns a match into edits."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import pairwise, zip_longest
from typing import NamedTuple

from tfsmith.cxx import lexer
from tfsmith.cxx.lexer import Token
from tfsmith.releases import api_changes

OBJECT = "$object"
IDENTIFIERS = ("$name", "$variable", "$view")
KEYWORDS = frozenset(
    ("return", "else", "if", "while", "for", "switch", "case", "do", "throw", "new", "delete")
) | {"co_return", "and", "or", "not", "define"}
MAX_SPAN = 2000
"""The most tokens that one argument or one object can have."""
_PART = re.compile(r"\w*\$\w+|\w+|::|->|\S")
_OPENERS = {")": "(", "]": "[", "}": "{", ">": "<"}

Span = tuple[int, int]


class Edit(NamedTuple):
    """Replaces the text from `start` to `end`. It never adds or removes a line."""

    start: int
    end: int
    text: str


class Pattern(NamedTuple):
    """A pattern's parts. A match is looked for at each token that is one of `anchors`."""

    parts: tuple[str, ...]
    anchor: int
    anchors: frozenset[str]


@cache
def compiled(text: str) -> Pattern:
    """Return a pattern. Its anchor is the first part that can only be a name of TensorFlow's."""
    parts = tuple(_PART.findall(text))
    after = parts.index(OBJECT) if OBJECT in parts else 0
    for index, part in list(enumerate(parts))[after:]:
        choices = _choices(part)
        if choices and all(len(one) == 1 and one[0].isidentifier() for one in choices):
            return Pattern(parts, index, frozenset(one[0] for one in choices))
    raise ValueError(f"the pattern `{text}` has no name in it")


def match(pattern: Pattern, words: Sequence[str], at: int) -> list[Span] | None:
    """Return the tokens of each part, if the pattern matches with its anchor at `at`."""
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
    return spans


def edits(
    pattern: Pattern, new: str, spans: Sequence[Span], tokens: Sequence[Token], text: str
) -> Iterator[Edit]:
    """Yield the smallest edits that turn a match into `new`. Comments and line breaks stay."""
    found = list(_PART.finditer(new))
    by_part = dict(zip(pattern.parts, spans, strict=True))

    def copy(name: re.Match[str]) -> str:
        inner = tokens[slice(*by_part[name[0]])]
        gaps = [" " * (left.end < right.start) for left, right in pairwise(inner)]
        return "".join(
            gap + text[t.start : t.end] for gap, t in zip(["", *gaps], inner, strict=True)
        )

    matcher = SequenceMatcher(None, pattern.parts, [part[0] for part in found], autojunk=False)
    for kind, low, high, first, last in matcher.get_opcodes():
        if kind == "equal":
            continue
        added = new[found[first].start() : found[last - 1].end()] if last > first else ""
        added = re.sub(r"\$\w+", copy, added)
        if high > low:
            old = tokens[spans[low][0] : spans[high - 1][1]]
            glued = last < len(found) and _spaced(new, found, last) and text[old[-1].end].strip()
            yield from replacing(old, added + " " * bool(added and glued), text)
        elif low < len(spans) and (low == 0 or _spaced(new, found, last)):
            at = tokens[spans[low][0]].start
            before = " " * (low > 0 and _spaced(new, found, first) and not text[at - 1].isspace())
            yield Edit(at, at, before + added + " " * _spaced(new, found, last))
        else:
            at = tokens[spans[low - 1][1] - 1].end
            yield Edit(at, at, " " * _spaced(new, found, first) + added)


def replacing(tokens: Sequence[Token], new: str, text: str) -> Iterator[Edit]:
    """Yield edits that put `new` in the place of some tokens, and keep what is not a space."""
    for token, following in zip_longest(tokens, tokens[1:]):
        plain = following and not text[token.end : following.start].strip(" \t")
        lines = re.findall(r"\r?\n", text[token.start : token.end])
        yield Edit(
            token.start, following.start if following and plain else token.end, new + "".join(lines)
        )
        new = ""


def opener(words: Sequence[str], close: int) -> int | None:
    """Return where the bracket opens that is closed at `close`."""
    depth, closer = 0, words[close]
    for index in range(close, max(close - MAX_SPAN, -1), -1):
        depth += (words[index] == closer) - (words[index] == _OPENERS[closer])
        if not depth:
            return index
        if closer == ">" and words[index] in (";", "{", "}", "&&", "||"):
            break
    return None


def _spaced(new: str, found: Sequence[re.Match[str]], index: int) -> bool:
    """Return whether the new pattern has a space before one of its parts."""
    return 0 < index < len(found) and new[found[index].start() - 1] == " "


@cache
def _choices(part: str) -> list[list[str]]:
    texts = api_changes.words().get(part[1:], []) if part.startswith("$") else [part]
    return [[token.text for token in lexer.tokens(text)] for text in texts]


def _end_of(part: str, words: Sequence[str], start: int) -> int | None:
    if choices := _choices(part):
        ends = (start + len(one) for one in choices if words[start : start + len(one)] == one)
        return next(ends, None)
    if part in IDENTIFIERS:
        return start + 1 if start < len(words) and words[start].isidentifier() else None
    depth = 0
    for index in range(start, min(len(words), start + MAX_SPAN)):
        word = words[index]
        if not depth and word in (",", ")", "]", "}", ";"):
            return index if index > start else None
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
    return None


def _start_of(part: str, words: Sequence[str], end: int) -> int | None:
    if choices := _choices(part):
        return next((end - len(one) for one in choices if words[end - len(one) : end] == one), None)
    if part in IDENTIFIERS:
        return end - 1 if end and words[end - 1].isidentifier() else None
    return _object_start(words, end)


def _object_start(words: Sequence[str], end: int) -> int | None:
    """Return where an expression such as `a::b<c>(d)[e].f` starts, given where it ends."""
    start = end
    while start > max(0, end - MAX_SPAN):
        word = words[start - 1]
        called = start < end and words[start] == "("
        if word in (")", "]") or (word == ">" and (called or words[start] == "::")):
            before = opener(words, start - 1)
            if before is None:
                return None
            # The parentheses of `if (a) (b).c` are a statement's, and not a call's.
            if start < end and before and words[before - 1] in ("if", "while", "for", "switch"):
                break
            start = before
        elif word.isidentifier() and word not in KEYWORDS:
            start -= 1
            start -= start > 0 and words[start - 1] == "template"
            if not start or words[start - 1] not in (".", "->", "::"):
                break
            start -= 1
        else:
            break
    return start if start < end and words[start] not in (".", "->", "[", "<") else None
