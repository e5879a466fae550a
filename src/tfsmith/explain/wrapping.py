"""Joins the lines that a console or a mail program has wrapped."""

from collections.abc import Sequence

import msgspec

from tfsmith.explain.patterns import matches
from tfsmith.explain.rules import syntax
from tfsmith.explain.scanner import Line

WIDTHS = range(60, 260)
MAIL_WIDTHS = range(60, 101)
CONSOLE_WIDTHS = (80, 120)


class _Wrapping(msgspec.Struct, frozen=True):
    """How some lines seem to have been wrapped, and at what width.

    A console cuts every long line at exactly its width. A mail program fills a line with whole
    words, and so stops a little short.
    """

    width: int
    is_cut: bool
    is_filled: bool


def unwrap(lines: Sequence[Line], position: int) -> tuple[list[Line], int]:
    """Return the lines as their tool printed them, and where the one at `position` now is."""
    wrapping = _guess_wrapping(lines)
    joined = list(lines[:1])
    new_position = 0
    for index in range(1, len(lines)):
        line = lines[index]
        gap = _gap(lines[index - 1].text, line.text, wrapping)
        if gap is None:
            joined.append(line)
        else:
            first = joined[-1]
            joined[-1] = Line(first.number, first.text + gap + line.text, first.start, first.end)
        if index == position:
            new_position = len(joined) - 1
    return joined, new_position


def _guess_wrapping(lines: Sequence[Line]) -> _Wrapping:
    lengths = [_length(line.text) for line in lines]
    width = _widest(lines)
    # Lines that start alike count once.
    full = len({line.text[:20] for line in lines if _length(line.text) == width})
    nearly_full = sum(width - 15 < length < width for length in lengths)

    mostly_full = full > max(2 * nearly_full, 1)
    has_console_width = width in CONSOLE_WIDTHS and not nearly_full
    is_console = mostly_full or has_console_width
    return _Wrapping(
        width,
        is_cut=is_console and width in WIDTHS and max(lengths) == width,
        is_filled=width in MAIL_WIDTHS and full + nearly_full > 1,
    )


def _widest(lines: Sequence[Line]) -> int:
    # A mail program leaves a long path whole, so a line of one word says nothing of the width.
    return max((_length(line.text) for line in lines if b" " in line.text.strip()), default=0)


def _gap(previous: bytes, line: bytes, wrapping: _Wrapping) -> bytes | None:
    """Return what the break between two lines stands for, or None if it is a real line end."""
    if not line.strip() or matches(syntax().new_message, line):
        return None
    if wrapping.is_cut and _length(previous) == wrapping.width:
        return b""
    if _continues(previous, line, wrapping):
        return b" "
    return None


def _length(text: bytes) -> int:
    return len(text.decode(errors="replace"))


def _continues(previous: bytes, line: bytes, wrapping: _Wrapping) -> bool:
    """Return whether `line` holds words that were moved down from `previous`."""
    if line[:1].isspace() or not previous.strip():
        return False
    if matches(syntax().unfinished, previous):
        return True
    if not wrapping.is_filled or previous.rstrip().endswith((b".", b":")):
        return False
    with_next_word = _length(previous) + 1 + _length(line.split()[0])
    return with_next_word > wrapping.width
