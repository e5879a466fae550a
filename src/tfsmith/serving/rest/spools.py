"""A buffer for a large body or tensor, which never copies or moves what it already holds."""

import mmap
from collections.abc import Iterator

MAX_HEAP_BYTES = 2 << 20
MAX_PARTS = 4096


class Spool:
    """Holds up to `capacity` bytes.

    Past a small size they go in a mapping of their own. Only the pages that are written take
    memory, and the system gets them back as soon as they are no longer needed.
    """

    __slots__ = ("_capacity", "_mapping", "_parts", "size")

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.size = 0
        self._parts: list[bytes] = []
        self._mapping: mmap.mmap | None = None

    def add(self, data: bytes) -> None:
        """Append bytes."""
        self.size += len(data)
        if self._mapping is not None:
            self._mapping.write(data)
            return
        self._parts.append(data)
        if self.size > MAX_HEAP_BYTES:
            self._mapping = mmap.mmap(-1, self._capacity, mmap.MAP_PRIVATE)
            self._mapping.write(b"".join(self._parts))
            self._parts = []
        elif len(self._parts) == MAX_PARTS:  # a client can send one byte at a time
            self._parts = [b"".join(self._parts)]

    def content(self) -> bytes | memoryview:
        """Return all the bytes that it holds."""
        if self._mapping is not None:
            return memoryview(self._mapping)[: self.size]
        self._parts = [b"".join(self._parts)]
        return self._parts[0]

    def windows(
        self, size: int, first: int = 0, stop: int | None = None, *, last_use: bool = False
    ) -> Iterator[bytes]:
        """Yield its bytes from `first` to `stop`, in pieces of `size`.

        On its `last_use`, the memory behind the pieces is freed as they go.
        """
        content = memoryview(self.content())[:stop]
        freed = 0
        for start in range(first, len(content), size):
            if last_use and self._mapping is not None and start - freed >= MAX_HEAP_BYTES:
                self._mapping.madvise(mmap.MADV_DONTNEED, freed, MAX_HEAP_BYTES)
                freed += MAX_HEAP_BYTES
            yield bytes(content[start : start + size])
