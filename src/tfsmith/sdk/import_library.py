"""Writes the import library of a DLL, so that no Windows toolchain is needed to make an SDK.

It follows "Import Library Format" in Microsoft's PE specification: an archive with one short
member per export, and three small COFF objects that open and close the DLL's import tables.
"""

import struct
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import PurePath

from tfsmith.binaries.pe import Export
from tfsmith.problems import TfsmithError

# Each machine's relocation for an address relative to the image's base.
_RELATIVE = {0x8664: 3, 0xAA64: 2}
_WRITABLE_DATA = 0xC0000040
_DESCRIPTOR_SIZE = 20

# The classes of a symbol
_EXTERNAL = 2
_STATIC = 3
_SECTION = 104

# The kinds of an import
_CODE = 0
_DATA = 1
_BY_NAME = 1 << 2

_Member = tuple[bytes, list[str]]
"""An archive member's bytes, and the symbols that it defines."""
_Section = tuple[str, int, bytes, Sequence[tuple[int, int]]]
"""A name, an alignment, the data, and relocations as (offset, symbol's index)."""


def build(dll: str, machine: int, exports: Iterable[Export]) -> bytes:
    """Return the import library for `exports` of the DLL named `dll`, for MSVC and mingw-w64.

    Raises TfsmithError for a 32-bit DLL.
    """
    if machine not in _RELATIVE:
        raise TfsmithError.of("sdk-incomplete", origin=dll, reason="it is not a 64-bit DLL")
    members = _tables(dll, machine)
    members += [_short(dll, machine, export) for export in exports]
    return _archive(members, dll)


def _short(dll: str, machine: int, export: Export) -> _Member:
    names = f"{export.name}\0{dll}\0".encode()
    symbols = [f"__imp_{export.name}"]
    if export.data:
        kind = _DATA
    else:
        kind = _CODE
        symbols.append(export.name)
    header = struct.pack("<HHHHIIHH", 0, 0xFFFF, 0, machine, 0, len(names), 0, kind | _BY_NAME)
    return header + names, symbols


def _tables(dll: str, machine: int) -> list[_Member]:
    stem = PurePath(dll).stem
    first = f"__IMPORT_DESCRIPTOR_{stem}"
    last = "__NULL_IMPORT_DESCRIPTOR"
    end = f"\x7f{stem}_NULL_THUNK_DATA"
    descriptor = _object(
        machine,
        [
            # Its fields point at the lookup table, the DLL's name and the address table.
            (".idata$2", 4, bytes(_DESCRIPTOR_SIZE), [(12, 2), (0, 3), (16, 4)]),
            (".idata$6", 2, _even(dll.encode() + b"\0", b"\0"), []),
        ],
        [
            (first, 1, _EXTERNAL),
            (".idata$2", 1, _SECTION),
            (".idata$6", 2, _STATIC),
            (".idata$4", 0, _SECTION),
            (".idata$5", 0, _SECTION),
            (last, 0, _EXTERNAL),
            (end, 0, _EXTERNAL),
        ],
    )
    no_dll = _object(
        machine, [(".idata$3", 4, bytes(_DESCRIPTOR_SIZE), [])], [(last, 1, _EXTERNAL)]
    )
    ends: list[_Section] = [(name, 8, bytes(8), []) for name in (".idata$5", ".idata$4")]
    no_thunk = _object(machine, ends, [(end, 1, _EXTERNAL)])
    return [(descriptor, [first]), (no_dll, [last]), (no_thunk, [end])]


def _object(machine: int, sections: list[_Section], symbols: list[tuple[str, int, int]]) -> bytes:
    """Return a COFF object. A symbol is its name, its section's number and its class."""
    start = 20 + 40 * len(sections)
    headers = b""
    body = b""
    for name, alignment, data, relocations in sections:
        at = start + len(body)
        relocations_at = at + len(data) if relocations else 0
        flags = _WRITABLE_DATA | alignment.bit_length() << 20
        headers += struct.pack(
            "<8s8xIII4xH2xI", name.encode(), len(data), at, relocations_at, len(relocations), flags
        )
        body += data
        for offset, symbol in relocations:
            body += struct.pack("<IIH", offset, symbol, _RELATIVE[machine])
    header = struct.pack("<HH4xII4x", machine, len(sections), start + len(body), len(symbols))
    return header + headers + body + _symbol_table(symbols)


def _symbol_table(symbols: list[tuple[str, int, int]]) -> bytes:
    """Return the symbols, then the string table that holds their names of over 8 bytes."""
    table = b""
    strings = b""
    for name, section, kind in symbols:
        field = name.encode()
        if len(field) > 8:
            offset = 4 + len(strings)
            strings += field + b"\0"
            field = struct.pack("<4xI", offset)
        table += struct.pack("<8s4xH2xBx", field, section, kind)
    return table + struct.pack("<I", 4 + len(strings)) + strings


def _archive(members: list[_Member], dll: str) -> bytes:
    # GNU ld orders the tables' pieces correctly only if every member is named *.dll.
    long_name = _entry("//", f"{PurePath(dll).stem}.dll/\n".encode())
    entries = [_entry("/0", data) for data, _ in members]
    names = b"".join(name.encode() + b"\0" for _, defined in members for name in defined)
    count = sum(len(defined) for _, defined in members)
    start = 8 + len(_entry("/", bytes(4 + 4 * count) + names)) + len(long_name)
    places = accumulate(map(len, entries), initial=start)
    offsets = []  # of the member that defines each symbol
    for place, (_, defined) in zip(places, members, strict=False):
        offsets += [place] * len(defined)
    index = _entry("/", struct.pack(f">{1 + count}I", count, *offsets) + names)
    return b"".join([b"!<arch>\n", index, long_name, *entries])


def _entry(name: str, data: bytes) -> bytes:
    header = f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n"
    return header.encode() + _even(data, b"\n")


def _even(data: bytes, padding: bytes) -> bytes:
    return data + padding * (len(data) % 2)
