"""Reads an ELF library as the dynamic loader does: from its dynamic segment and hash table.

The file is mapped and looked up in place. Parsing libtensorflow_cc whole, as ELF libraries do,
takes 5 s and 1 GB for the few hundred names that a check asks about.
"""

import mmap
import struct
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from tfsmith.problems import TfsmithError

MAGIC = b"\x7fELF"
MACHINES = {
    3: "x86",
    21: "ppc64",
    22: "s390x",
    40: "arm",
    62: "x86_64",
    183: "aarch64",
    243: "riscv",
}
_ET_DYN, _PT_LOAD, _PT_DYNAMIC, _STB_WEAK, _VER_FLG_WEAK, _HIDDEN = 3, 1, 2, 2, 2, 0x8000
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _SONAME, _RPATH, _RUNPATH = 1, 4, 5, 6, 10, 14, 15, 29
_GNU_HASH, _VERSYM, _FLAGS_1 = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFB
_VERDEF, _VERNEED, _DF_1_PIE = 0x6FFFFFFC, 0x6FFFFFFE, 0x08000000
_SYMBOL, _SYMBOL_SIZE = "IBxH", 24  # the name, binding and section of an Elf64_Sym


class Import(msgspec.Struct, frozen=True):
    """An undefined symbol. A weak one may stay undefined."""

    name: str
    version: str | None
    weak: bool


class Need(msgspec.Struct, frozen=True):
    """A symbol version that the library `file` must define."""

    file: str
    version: str
    weak: bool


def read(path: Path) -> "Elf":
    """Return a library or program. Raises TfsmithError unless it is a whole ELF file."""
    return Elf(path)


class Elf:
    """An ELF file. Of a 32-bit one, only `machine` and `shared` are known."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise self._damaged("it is not a file" if path.exists() else "there is no such file")
        with path.open("rb") as file:
            if (magic := file.read(4)) != MAGIC:
                raise self._damaged("it is not an ELF file" if magic else "it is empty")
            self._data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._order = ">" if self._data[5:6] == b"\2" else "<"
        bits, kind, machine, table, count = self._unpack("4xB11xHH12xQ16xH", 0)
        self.machine = MACHINES.get(machine, f"machine {machine}")
        self._segments = [
            self._unpack("I4xQQ8xQ", table + 56 * n) for n in range(count * (bits == 2))
        ]
        if any(start + size > len(self._data) for _, start, _, size in self._segments):
            raise self._damaged("it is cut short")
        self._entries = list(self._dynamic())
        self._tags = dict(self._entries)
        self.shared = kind == _ET_DYN and not self._tags.get(_FLAGS_1, 0) & _DF_1_PIE
        self._strings, self._symbols = self._table(_STRTAB), self._table(_SYMTAB)
        self._versym, self._gnu = self._table(_VERSYM), self._table(_GNU_HASH)
        self.needed = self._texts(_NEEDED)
        self.soname = next(iter(self._texts(_SONAME)), None)
        self.rpath = tuple(part for text in self._texts(_RPATH) for part in text.split(":"))
        self.runpath = tuple(part for text in self._texts(_RUNPATH) for part in text.split(":"))

    @cached_property
    def imports(self) -> tuple[Import, ...]:
        """The symbols that other libraries must define."""
        return tuple(
            Import(self._text(name), self._version(index)[0], info >> 4 == _STB_WEAK)
            for index, name, info, section in self._all_symbols()
            if name and not section
        )

    @cached_property
    def exports(self) -> frozenset[str]:
        """Every symbol defined for others. To ask about a few, `defines` is far quicker."""
        symbols = self._all_symbols()
        return frozenset(
            self._text(name) for _, name, info, section in symbols if section and info >> 4
        )

    @property
    def version_needs(self) -> tuple[Need, ...]:
        """The symbol versions that it asks of the libraries it needs."""
        return tuple(self._needs.values())

    @property
    def versions(self) -> tuple[str, ...]:
        """The symbol versions that it defines, its own name first."""
        return tuple(self._definitions.values())

    def defines(self, name: str, version: str | None = None) -> bool:
        """Return whether the loader would bind a reference to `name` here."""
        wanted = name.encode(errors="surrogateescape")
        for index in self._candidates(wanted):
            text, info, section = self._unpack(_SYMBOL, self._symbols + _SYMBOL_SIZE * index)
            if section and info >> 4 and self._text(text) == name:
                own, hidden = self._version(index)
                oldest = own is not None and own == self._definitions.get(2)
                if own == version or (not hidden and None in (own, version)):
                    return True
                if oldest and not version:
                    return True
        return False

    def starting(self, prefix: str) -> Iterator[str]:
        """Yield the names of the defined symbols that start with `prefix`."""
        wanted, at = prefix.encode(errors="surrogateescape"), self._strings
        end = self._strings + self._tags.get(_STRSZ, 0)
        while (at := self._data.find(wanted, at + 1, end)) >= 0:
            if self.defines(name := self._text(at - self._strings)):
                yield name

    def _candidates(self, name: bytes) -> Iterator[int]:
        if not self._gnu:
            yield from range(self._count())
            return
        hashed = 5381
        for byte in name:
            hashed = (hashed * 33 + byte) & 0xFFFFFFFF
        count, first, buckets, chains = self._hash_table
        (index,) = self._unpack("I", buckets + 4 * (hashed % count)) if count else (0,)
        while index and index >= first:
            (link,) = self._unpack("I", chains + 4 * index)
            if link | 1 == hashed | 1:
                yield index
            index = 0 if link & 1 else index + 1

    @cached_property
    def _hash_table(self) -> tuple[int, int, int, int]:
        count, first, filters = self._unpack("III", self._gnu)
        buckets = self._gnu + 16 + 8 * filters
        return count, first, buckets, buckets + 4 * (count - first)

    def _count(self) -> int:
        if not self._gnu:
            return self._unpack("II", self._table(_HASH))[1] if _HASH in self._tags else 0
        count, first, buckets, chains = self._hash_table
        last = max(self._unpack(f"{count}I", buckets), default=0)
        if last < first:
            # With nothing exported the table tells no count, but the strings follow the symbols.
            after = [self._table(tag) for tag in (_STRTAB, _VERSYM, _VERNEED, _GNU_HASH, _HASH)]
            end = min((at for at in after if at > self._symbols), default=self._symbols)
            return max(first, (end - self._symbols) // _SYMBOL_SIZE)
        while not self._unpack("I", chains + 4 * last)[0] & 1:
            last += 1
        return last + 1

    def _all_symbols(self) -> Iterator[tuple[int, ...]]:
        for index in range(self._count()):
            yield index, *self._unpack(_SYMBOL, self._symbols + _SYMBOL_SIZE * index)

    def _version(self, symbol: int) -> tuple[str | None, bool]:
        """Return a symbol's version, and whether only a reference to that version binds to it."""
        (entry,) = self._unpack("H", self._versym + 2 * symbol) if self._versym else (1,)
        index = entry & ~_HIDDEN
        name = self._needs[index].version if index in self._needs else self._definitions.get(index)
        return name if index > 1 else None, bool(entry & _HIDDEN)

    @cached_property
    def _needs(self) -> dict[int, Need]:
        found = {}
        for at, (file, first) in self._chain(self._table(_VERNEED), "4xIII"):
            for _, (flags, index, name) in self._chain(at + first, "4xHHII"):
                found[index] = Need(self._text(file), self._text(name), bool(flags & _VER_FLG_WEAK))
        return found

    @cached_property
    def _definitions(self) -> dict[int, str]:
        return {
            index: self._text(self._unpack("I", at + first)[0])
            for at, (index, first) in self._chain(self._table(_VERDEF), "4xH6xII")
        }

    def _chain(self, at: int, shape: str) -> Iterator[tuple[int, list[int]]]:
        """Yield the records of a list in which each ends with the distance to the next."""
        while at:
            *fields, step = self._unpack(shape, at)
            yield at, fields
            at = at + step if step else 0

    def _dynamic(self) -> Iterator[tuple[int, int]]:
        for kind, start, _, size in self._segments:
            for at in range(start, start + size, 16) if kind == _PT_DYNAMIC else ():
                tag, value = self._unpack("qQ", at)
                if not tag:
                    return
                yield tag, value

    def _table(self, tag: int) -> int:
        """Return where in the file a table is, or 0 if there is none."""
        if tag not in self._tags:
            return 0
        for kind, start, address, size in self._segments:
            if kind == _PT_LOAD and address <= self._tags[tag] < address + size:
                return self._tags[tag] - address + start
        raise self._damaged("a table lies outside it")

    def _texts(self, tag: int) -> tuple[str, ...]:
        return tuple(self._text(value) for found, value in self._entries if found == tag)

    def _text(self, offset: int) -> str:
        if (start := self._strings + offset) >= len(self._data):
            raise self._damaged("a name lies outside it")
        return self._data[start : self._data.find(b"\0", start)].decode(errors="replace")

    def _unpack(self, shape: str, at: int) -> tuple[int, ...]:
        try:
            return struct.unpack_from(self._order + shape, self._data, at)
        except (struct.error, OverflowError):
            raise self._damaged("it is cut short") from None

    def _damaged(self, reason: str) -> TfsmithError:
        return TfsmithError.of("not-a-library", library=self.path, reason=reason)
