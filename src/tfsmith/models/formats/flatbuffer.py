"""Reads the tables of a FlatBuffer, with every offset and length checked against the file.

The FlatBuffers library for Python checks none of them, so it cannot be given a damaged file.
"""

import mmap
import struct
from collections.abc import Iterator

MAX_TEXT = 1000  # bytes of a string that are read


class Table:
    """The table that the offset at `pointer` leads to.

    Every method raises ValueError or struct.error for an offset outside the file, and for a vector
    that has more than `most` items.
    """

    def __init__(self, data: mmap.mmap, pointer: int) -> None:
        self.data = data
        self._at = pointer + self._get("I", pointer)
        self._fields = self._at - self._get("i", self._at)
        self._fields_size = self._get("H", self._fields)
        if self._at + self._get("H", self._fields + 2) > len(data):
            raise ValueError

    def number(self, field: int, form: str, default: int = 0) -> int:
        """Return a scalar field. `form` is its code in the `struct` module."""
        at = self._find(field)
        if not at:
            return default
        return self._get(form, at)

    def vector(self, field: int, width: int) -> tuple[int, int]:
        """Return where a vector's items start, and their count."""
        at = self._find(field)
        if not at:
            return 0, 0
        at += self._get("I", at)
        length = self._get("I", at)
        if at + 4 + length * width > len(self.data):
            raise ValueError
        return at + 4, length

    def text(self, field: int) -> str:
        """Return the start of a string."""
        start, length = self.vector(field, 1)
        return self.data[start : start + min(length, MAX_TEXT)].decode(errors="replace")

    def integers(self, field: int, most: int) -> tuple[int, ...]:
        """Return a vector of 32-bit integers."""
        start, length = self._limited(field, most)
        return struct.unpack_from(f"<{length}i", self.data, start)

    def tables(self, field: int, most: int) -> Iterator["Table"]:
        """Return a vector of tables."""
        start, length = self._limited(field, most)
        return (Table(self.data, start + 4 * index) for index in range(length))

    def distinct_tables(self, field: int, most: int) -> Iterator["Table"]:
        """Return each table of a vector once, however many of its items lead to that table."""
        start, length = self._limited(field, most)
        pointers = range(start, start + 4 * length, 4)
        offsets = struct.unpack_from(f"<{length}I", self.data, start)
        distinct = {at + offset: at for at, offset in zip(pointers, offsets, strict=True)}
        return (Table(self.data, pointer) for pointer in distinct.values())

    def item(self, field: int, index: int) -> "Table":
        """Return one table of a vector."""
        start, length = self.vector(field, 4)
        if not 0 <= index < length:
            raise ValueError
        return Table(self.data, start + 4 * index)

    def _limited(self, field: int, most: int) -> tuple[int, int]:
        start, length = self.vector(field, 4)
        if length > most:
            raise ValueError
        return start, length

    def _find(self, field: int) -> int:
        """Return where a field is in the file, or 0 if the table leaves it out."""
        slot = 4 + 2 * field
        if slot >= self._fields_size:
            return 0
        offset = self._get("H", self._fields + slot)
        if not offset:
            return 0
        return self._at + offset

    def _get(self, form: str, at: int) -> int:
        if at < 0:
            raise ValueError
        return int(struct.unpack_from(f"<{form}", self.data, at)[0])
