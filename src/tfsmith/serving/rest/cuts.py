"""Cuts a large JSON text into pieces, at a comma or within a long string, without parsing it.

A stack names the values that are open at a cut, outermost first, by the byte that opens each. In
`{"a": [[1,` it is `{[[`, and in `{"a": "long te` it is `{"`.
"""

import re
from collections.abc import Iterable, Iterator

import msgspec

from tfsmith.serving.inference.refusals import invalid

MAX_DEPTH = 64
MAX_UNCUT_BYTES = 1 << 20
MIN_CUT_STRING_BYTES = 32

LIST = ord("[")
OBJECT = ord("{")
STRING = ord('"')

_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")
# The start of a masked escape, of any other escape, or of a surrogate pair.
_HALF_AN_ESCAPE = re.compile(rb"(?:\x01|\\(?:u[0-9a-f]{0,3}|ud[89ab]..)?)\Z", re.IGNORECASE)
_SPACE = re.compile(rb"[ \t\r\n]+")


class Piece(msgspec.Struct, frozen=True):
    """The text between two cuts, with the stacks `before` and `after` it.

    The first `kept` values of the two stacks are the same ones: they stay open throughout.
    """

    text: bytes
    before: bytes
    after: bytes
    kept: int


class _Cut(msgspec.Struct, frozen=True):
    """A place to cut. `outside` is the text before it, less its strings."""

    at: int
    outside: bytes
    in_string: bool


def pieces(windows: Iterable[bytes]) -> Iterator[Piece | None]:
    """Yield the piece that each window ends, or None, and then the rest. Raises StatusError."""
    stack = b""
    text = b""
    for window in windows:
        text += window
        cut = _find_cut(text, stack, len(window))
        if not cut:
            text = _squeezed(text, stack)
            yield None
            continue
        piece = _piece(text[: cut.at], stack, cut)
        yield piece
        stack = piece.after
        text = text[cut.at :]
        if not cut.in_string:
            text = text[1:]  # the comma
    yield Piece(text, before=stack, after=b"", kept=0)


def _masked(text: bytes) -> bytes:
    """Return the text with no escaped quote or backslash, and with each byte in its place."""
    if b"\\" not in text:
        return text
    return text.replace(b"\\\\", b"\1\2").replace(b'\\"', b"\1\2")


def _in_string(stack: bytes) -> bool:
    return stack.endswith(b'"')


def _ends_in_string(parts: list[bytes], stack: bytes) -> bool:
    """Return whether a text ends within a string, given its `parts` between quotes."""
    has_odd_quotes = len(parts) % 2 == 0
    return has_odd_quotes != _in_string(stack)


def _find_cut(text: bytes, stack: bytes, window_bytes: int) -> _Cut | None:
    """Return the last comma outside a string, or else a place in a long string, or else None."""
    if not _in_string(stack) and b'"' not in text:
        at = text.rfind(b",")
        if at < 0:
            return None
        return _Cut(at, text[:at], in_string=False)

    # The parts lie outside strings and inside them by turns.
    masked = _masked(text)
    parts = masked.split(b'"')
    first_outside = int(_in_string(stack))
    for index in reversed(range(first_outside, len(parts), 2)):
        comma = parts[index].rfind(b",")
        if comma >= 0:
            start_of_part = len(text) - len(b'"'.join(parts[index:]))
            outside = b"".join(parts[first_outside:index:2]) + parts[index][:comma]
            return _Cut(start_of_part + comma, outside, in_string=False)

    is_long = len(parts[-1]) >= max(window_bytes // 2, MIN_CUT_STRING_BYTES)
    if not (is_long and _ends_in_string(parts, stack)):
        return None
    return _Cut(_last_character(masked), b"".join(parts[first_outside::2]), in_string=True)


def _last_character(masked: bytes) -> int:
    """Return a place near the end of a string that splits no character and no escape."""
    for at in range(len(masked) - 1, len(masked) - 16, -1):
        continues_character = masked[at] & 0xC0 == 0x80
        if not continues_character and not _HALF_AN_ESCAPE.search(masked[at - 6 : at]):
            break
    return at


def _piece(text: bytes, before: bytes, cut: _Cut) -> Piece:
    """Return the piece that ends at a cut. Raises StatusError if its brackets are wrong."""
    brackets = _unpaired_brackets(cut.outside)
    opened = brackets.lstrip(b"]}")
    closed_count = len(brackets) - len(opened)
    containers = before.rstrip(b'"')
    kept = len(containers) - closed_count
    after = containers[:kept] + opened
    if cut.in_string:
        after += b'"'
    if len(after) > MAX_DEPTH:
        raise invalid("the request is nested too deeply")

    least_kept = min(len(before), 1)  # once the outermost object is open, it must stay so
    is_mismatched = bool(opened.translate(None, b"[{"))
    if kept < least_kept or not after or is_mismatched:
        raise invalid("the request is not valid JSON: its brackets do not match")
    within_one_string = cut.in_string and _in_string(before) and b'"' not in _masked(text)
    if within_one_string:
        kept += 1
    return Piece(text, before, after, kept)


def _unpaired_brackets(outside: bytes) -> bytes:
    brackets = outside.translate(None, _NOT_BRACKETS)
    for _ in range(MAX_DEPTH):
        fewer = brackets.replace(b"[]", b"").replace(b"{}", b"")
        if len(fewer) == len(brackets):
            break
        brackets = fewer
    return brackets


def _squeezed(text: bytes, stack: bytes) -> bytes:
    """Return text that cannot be cut yet, with the white space after its last string made short."""
    parts = _masked(text).split(b'"')
    if not _ends_in_string(parts, stack):
        text = text[: len(text) - len(parts[-1])] + _SPACE.sub(b" ", parts[-1])
    if len(text) > MAX_UNCUT_BYTES:
        raise invalid("the request is nested too deeply, or has a number that is too long")
    return text
