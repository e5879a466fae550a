"""Cuts a log into blocks of whole lines, without what terminals and editors added to it.

A log stays bytes, because the messages that matter are ASCII in every code page that a console
uses. Only UTF-16, which Windows PowerShell writes, is converted.
"""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

import msgspec

BLOCK_BYTES = 1 << 18
OVERLAP_BYTES = 1 << 13
"""A line longer than a block is cut, and this much is read twice so that no wording is split."""

_DROPPED = bytes(byte for byte in (*range(32), 127) if byte not in b"\t\n\r\x1b")
_NEVER_IN_TEXT = bytes(byte for byte in _DROPPED if byte not in b"\0\a\b\f")
_ESCAPES = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\]8;;[^\x1b\s]{0,300}\x1b\\|[()][0-B]|)")
# What is left of colour codes once a web page or `cat -v` has replaced the escape itself.
_SPELLED_ESCAPES = re.compile(rb"\[(?:[0-9]{1,2}(?:;[0-9]{1,3}){0,4}m|m\[K|K\b)")


class Block(msgspec.Struct, frozen=True):
    """Part of a log, in two forms of the same length.

    `text` is searched, and has each carriage return made a line end. `counted` keeps them, so
    that its lines are numbered as in an editor.
    """

    text: bytes
    counted: bytes
    first_line: int

    def line_number(self, offset: int) -> int:
        """Return the number that an editor shows for the line at `offset`."""
        return self.first_line + self.counted.count(b"\n", 0, offset)


def chunks(log: BinaryIO) -> Iterator[bytes]:
    """Return a log in pieces. A log with a UTF-16 byte-order mark comes out as UTF-8."""
    head = log.read(BLOCK_BYTES)
    pieces = chain([head], iter(partial(log.read, BLOCK_BYTES), b""))
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return map(str.encode, codecs.iterdecode(pieces, "utf-16", errors="replace"))
    return pieces


def is_binary(head: bytes) -> bool:
    """Return whether a file that starts with `head` is something other than text."""
    filled = head.replace(b"\0", b"")
    if head and not filled:
        return True
    strange = len(filled) - len(filled.translate(None, _NEVER_IN_TEXT))
    allowed = len(filled) // 25 + 2
    return strange > allowed


def blocks(head: bytes, rest: Iterator[bytes]) -> Iterator[Block]:
    """Yield the blocks of a log that starts with `head` and goes on in `rest`."""
    line = 1
    pending = head.removeprefix(codecs.BOM_UTF8)
    for more in rest:
        cut = max(pending.rfind(b"\n"), pending.rfind(b"\r")) + 1
        ends_in_long_line = len(pending) - cut > BLOCK_BYTES // 2
        if ends_in_long_line:
            whole = pending
            pending = pending[-OVERLAP_BYTES:] + more
        else:
            whole = pending[:cut]
            pending = pending[cut:] + more
        yield _clean(whole, line)
        line += whole.count(b"\n")
    yield _clean(pending, line)


def _clean(raw: bytes, first_line: int) -> Block:
    text = raw.translate(None, _DROPPED)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    if b"\x1b" in text:
        text = _ESCAPES.sub(b"", text)
    elif b"[0m" in text or b"[K" in text:
        text = text.replace(b"^[[", b"[").replace(b"\xef\xbf\xbd[", b"[")
        text = _SPELLED_ESCAPES.sub(b"", text)
    return Block(text.replace(b"\r", b"\n"), text, first_line)
