"""Parses a large JSON text one fragment at a time, with an ordinary JSON parser.

Parsing 64 MiB at once takes gigabytes, and holds the interpreter's lock for seconds. So `cuts`
cuts the text into pieces, and each piece becomes a fragment: a whole JSON text, with the brackets
that are open at its two ends, and a marker at each cut. The parser still checks every byte.

    piece       3, 4], [5               cut from {"x": [[1, 2, 3, 4], [5, 6]]}
    fragment    {"\\u0000": [[0, 3, 4], [5, "\\u0000cut"]]}
    events      [3, 4], End, Start, [5]

benchmarks/large_json.py compares this with ijson, a streaming parser, which also refuses NaN.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from tfsmith.serving.inference.refusals import invalid
from tfsmith.serving.rest import cuts, documents
from tfsmith.serving.rest.cuts import LIST, OBJECT, STRING, Piece

_MARK = "\0cut"
_TYPES = {LIST: list, OBJECT: dict, STRING: str}
# What stands for the text before a cut, in an outer container and in the innermost value.
_REOPEN = {LIST: b"[", OBJECT: b'{"\\u0000":'}
_RESUME = {LIST: b"[0,", OBJECT: b'{"\\u0000":0,', STRING: b'"'}
# What stands for the text after a cut, in the innermost value.
_SUSPEND = {LIST: b',"\\u0000cut"]', OBJECT: b',"\\u0000cut":0}', STRING: b'\\u0000cut"'}
_CLOSERS = bytes.maketrans(b"[{", b"]}")

Container = list[Any] | dict[str, Any]


class Start(msgspec.Struct, frozen=True):
    """The start of a list, object or string that goes on in later fragments.

    `key` is its name in the object around it. `binary` marks the start of `{"b64": "...`.
    """

    kind: int
    key: str | None = None
    binary: bool = False


class End:
    """The end of the innermost list, object or string that had a `Start`."""


# Between its Start and End, a value comes as runs of whole members, or as pieces of its text.
Event = Start | End | Container | str


def events(windows: Iterable[bytes]) -> Iterator[list[Event]]:
    """Yield what each window adds to a JSON object. Raises StatusError."""
    for piece in cuts.pieces(windows):
        if piece:
            yield _parse(piece)
        else:
            yield []


def _parse(piece: Piece) -> list[Event]:
    root = documents.parse(_fragment(piece))
    return list(_walk(piece, root, 0, resumed=bool(piece.before), suspended=bool(piece.after)))


def _fragment(piece: Piece) -> bytes:
    parts = [_REOPEN[kind] for kind in piece.before[:-1]]
    if piece.before:
        parts.append(_RESUME[piece.before[-1]])
    parts.append(piece.text)
    if piece.after:
        outer = piece.after[:-1]
        parts.append(_SUSPEND[piece.after[-1]])
        parts.append(outer[::-1].translate(_CLOSERS))
    return b"".join(parts)


def _walk(
    piece: Piece, value: Any, level: int, *, resumed: bool, suspended: bool
) -> Iterator[Event]:
    """Yield the events of a value at this level of the piece's stacks.

    It is `resumed` if it began in an earlier piece, and `suspended` if it ends in a later one.
    """
    if resumed:
        _require(type(value) is _TYPES[piece.before[level]])
    if suspended:
        _require(type(value) is _TYPES[piece.after[level]])
    if not isinstance(value, str):
        yield from _walk_members(piece, value, level, resumed=resumed, suspended=suspended)
    elif suspended:
        _require(value.endswith(_MARK))
        yield value.removesuffix(_MARK)
    else:
        yield value
    if not suspended:
        yield End()


def _walk_members(
    piece: Piece, members: Container, level: int, *, resumed: bool, suspended: bool
) -> Iterator[Event]:
    """Yield the end of the member that was open, the whole members, and the start of the last."""
    inner = level + 1
    if resumed:
        first = _pop_first(members)  # the member that was open, or else the marker
        if inner < len(piece.before):
            spans_piece = suspended and inner < piece.kept
            yield from _walk(piece, first, inner, resumed=True, suspended=spans_piece)
            if spans_piece:
                return
    if not suspended:
        if members:
            yield members
        return
    key, last = _pop_last(members)  # the member that stays open, or else the marker
    if members:
        yield members
    if inner < len(piece.after):
        binary = documents.is_binary(last) and piece.after[inner:] == b'{"'
        yield Start(piece.after[inner], key, binary)
        yield from _walk(piece, last, inner, resumed=False, suspended=True)
    else:
        _require((key, last) in ((None, _MARK), (_MARK, 0)))


def _pop_first(members: Container) -> Any:
    _require(bool(members))
    if isinstance(members, list):
        return members.pop(0)
    return members.pop(next(iter(members)))


def _pop_last(members: Container) -> tuple[str | None, Any]:
    """Remove the last member. Return its name, or None in a list, and its value."""
    _require(bool(members))
    if isinstance(members, list):
        return None, members.pop()
    return members.popitem()


def _require(condition: bool) -> None:
    """Refuse a fragment whose markers are not where they were put.

    Only a name that is used twice does that, since it changes the order of an object's members.
    """
    if not condition:
        raise invalid("the request has an object in which one name is used twice")
