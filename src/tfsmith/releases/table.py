"""Read the data files, whose rows are keyed by systems and a span of versions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import msgspec

from tfsmith.versions import Range

_KEY = re.compile(r"([a-z ]*)(.*)")


@cache
def load(name: str) -> dict[str, Any]:
    """Return the data file of that name."""
    with open(os.path.join(os.path.dirname(__file__), f"{name}.toml"), "rb") as file:
        return msgspec.toml.decode(file.read(), type=dict)


def rows(table: dict[str, Any], version: str | None, system: str = "") -> list[Any]:
    """Return the rows that apply, in the file's order; with no version, all of that system."""
    return [row for key, row in table.items() if covers(key, version, system)]


def covers(key: str, version: str | None, system: str = "") -> bool:
    """Return whether a row's key, such as `linux macos 2.4-2.9`, applies."""
    systems, span = _split(key)
    if systems and system not in systems:
        return False
    return version is None or version in span


def merged(mappings: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Return rows that are mappings as one, in which a later row wins."""
    whole: dict[str, Any] = {}
    for mapping in mappings:
        whole |= mapping
    return whole


@cache
def _split(key: str) -> tuple[list[str], Range]:
    _, systems, span, _ = _KEY.split(key, maxsplit=1)
    return systems.split(), Range.parse(span)
