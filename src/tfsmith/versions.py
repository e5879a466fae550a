"""Dotted version numbers, and ranges of them."""

from __future__ import annotations

import re
from itertools import pairwise

import msgspec

_NUMBERS = re.compile(r"[0-9]{1,30}(?:\.[0-9]{1,30})*")


def version_key(text: str) -> tuple[int, ...]:
    """Return the first dotted number in `text` as a sortable tuple, empty if there is none.

    A suffix is dropped, so `2.22.0-rc1` sorts with 2.22.0.
    """
    found = _NUMBERS.search(text)
    if not found:
        return ()
    return tuple(map(int, found.group().split(".")))


def major(version: str) -> str:
    """Return the first number of a version: `12` for `12.8.1`."""
    return version.split(".")[0]


def minor(version: str) -> str:
    """Return a version without its patch number: `12.8` for `12.8.1`."""
    return ".".join(version.split(".")[:2])


def _at_precision(version: tuple[int, ...], bound: tuple[int, ...]) -> tuple[int, ...]:
    """Cut a version, or pad it with zeros, to as many numbers as `bound` has."""
    padded = version + (0,) * len(bound)
    return padded[: len(bound)]


class Range(msgspec.Struct, frozen=True):
    """Versions from `low` to `high`, inclusive at the precision written.

    A `high` of "3.11" admits 3.11.7, and None leaves that end open. Each gap is a pair
    of admitted versions with nothing admitted between them: ("2.7", "3.3").
    """

    low: str | None = None
    high: str | None = None
    gaps: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, text: str) -> Range:
        """Read ascending spans such as `2.7, 3.3-3.6`, `3.9-`, `-5` or `-`."""
        spans = [span.strip().split("-") for span in text.split(",")]
        gaps = tuple((left[-1], right[0]) for left, right in pairwise(spans))
        return cls(low=spans[0][0] or None, high=spans[-1][-1] or None, gaps=gaps)

    @property
    def spans(self) -> tuple[tuple[str | None, str | None], ...]:
        """The (low, high) of each unbroken part, ascending."""
        spans: list[tuple[str | None, str | None]] = []
        low = self.low
        for before_gap, after_gap in self.gaps:
            spans.append((low, before_gap))
            low = after_gap
        spans.append((low, self.high))
        return tuple(spans)

    def __contains__(self, version: str) -> bool:
        key = version_key(version)
        if not key:
            return False
        for low, high in self.spans:
            floor = version_key(low or "")
            ceiling = version_key(high or "")
            if floor <= _at_precision(key, floor) and _at_precision(key, ceiling) <= ceiling:
                return True
        return False

    def starts_after(self, version: str) -> bool:
        """Return whether a version is older than every version in the range."""
        return version_key(version) < version_key(self.low or "")

    def __str__(self) -> str:
        return ", ".join(_describe(low, high) for low, high in self.spans)


def _describe(low: str | None, high: str | None) -> str:
    if not high:
        return f"{low} or later" if low else "any"
    if not low:
        return f"up to {high}"
    if low == high:
        return low
    if high.count(".") < low.count("."):
        return f"{low} to {high}.x"  # 7.7.0-7 would read as one version
    return f"{low}-{high}"
