"""Reads a Windows DLL's exports and imports, by Microsoft's PE format specification.

The file is mapped and looked up in place: TensorFlow's DLL is over 1 GB.
"""

import struct
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from tfsmith.binaries import formats
from tfsmith.problems import TfsmithError

MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "aarch64"}
MAX_NAME = 1 << 16
MAX_ENTRIES = 1 << 16  # an ordinal has 16 bits
_PE32_PLUS = 0x20B
_EXECUTABLE = 0x20000000
_EXPORTS = 0
_IMPORTS = 1


class Export(msgspec.Struct, frozen=True):
    """A named export. A forwarded one is defined by another DLL, and counts as code."""

    name: str
    address: int
    data: bool
    forwarded: bool


def read(path: Path) -> "Pe":
    """Return a DLL or program. Raises TfsmithError unless it is a whole PE file."""
    return Pe(path)


class Pe:
    """A PE file, of 32 or 64 bits."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._data = formats.mapped(path, b"MZ", "a Windows DLL", self._damaged)
        (header,) = self._unpack("I", 0x3C)
        signature, self.machine_code, count, size, kind = self._unpack("IHH12xH2xH", header)
        if signature != 0x4550:
            raise self._damaged("it is not a Windows DLL")
        self.machine = MACHINES.get(self.machine_code, f"machine {self.machine_code:#x}")
        optional_header = header + 24
        self._directories = optional_header + (112 if kind == _PE32_PLUS else 96)
        table = optional_header + size
        self._sections = [self._unpack("8xIIII12xI", table + 40 * n) for n in range(count)]
        if any(start + stored > len(self._data) for _, _, stored, start, _ in self._sections):
            raise self._damaged("it is cut short")

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The DLLs that the loader must find for this one."""
        address, _ = self._directory(_IMPORTS)
        names: list[str] = []
        while address and len(names) < MAX_ENTRIES:
            (name,) = self._unpack("12xI", self._offset(address + 20 * len(names)))
            if not name:
                break
            names.append(self._text(name))
        return tuple(names)

    def exports(self, *prefixes: str) -> Iterator[Export]:
        """Yield the named exports: all, or those that start with one of `prefixes`."""
        start, size = self._directory(_EXPORTS)
        if not start:
            return
        count, addresses, names, ordinals = self._unpack("24xIIII", self._offset(start))
        if count > MAX_ENTRIES:
            raise self._damaged("it claims more exports than a DLL can have")
        if not count:
            return
        pointers = self._unpack(f"{count}I", self._offset(names))
        for index, pointer in enumerate(pointers):
            name = self._text(pointer)
            if name.startswith(prefixes or ""):
                (ordinal,) = self._unpack("H", self._offset(ordinals + 2 * index))
                (address,) = self._unpack("I", self._offset(addresses + 4 * ordinal))
                forwarded = start <= address < start + size
                data = not (forwarded or self._section(address)[4] & _EXECUTABLE)
                yield Export(name, address, data, forwarded)

    def returned_text(self, export: Export) -> str | None:
        """Return the string of an x86-64 function that only returns a literal; else None."""
        if self.machine != "x86_64" or export.data or export.forwarded:
            return None
        address = export.address
        opcode, distance = self._unpack("Bi", self._offset(address))
        if opcode == 0xE9:  # the jump that incremental linking puts in front
            address += 5 + distance
        at = self._offset(address)
        loads_an_address = self._data[at : at + 3] == b"\x48\x8d\x05"  # lea rax, [rip + distance]
        then_returns = self._data[at + 7 : at + 8] == b"\xc3"
        if not (loads_an_address and then_returns):
            return None
        return self._text(address + 7 + self._unpack("i", at + 3)[0])

    def _directory(self, index: int) -> tuple[int, ...]:
        (count,) = self._unpack("I", self._directories - 4)
        if index >= count:
            return 0, 0
        return self._unpack("II", self._directories + 8 * index)

    def _section(self, address: int) -> tuple[int, ...]:
        for section in self._sections:
            size, start, stored, _, _ = section
            if start <= address < start + max(size, stored):
                return section
        raise self._damaged("a table lies outside it")

    def _offset(self, address: int) -> int:
        _, start, _, place, _ = self._section(address)
        return address - start + place

    def _text(self, address: int) -> str:
        start = self._offset(address)
        end = self._data.find(b"\0", start, start + MAX_NAME)
        if start >= len(self._data) or end < 0:
            raise self._damaged("a name has no end")
        return self._data[start:end].decode(errors="replace")

    def _unpack(self, shape: str, at: int) -> tuple[int, ...]:
        try:
            return struct.unpack_from("<" + shape, self._data, at)
        except struct.error:
            raise self._damaged("it is cut short") from None

    def _damaged(self, reason: str) -> TfsmithError:
        return TfsmithError.of("not-a-dll", library=self.path, reason=reason)
