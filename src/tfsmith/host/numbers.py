"""Orders the names and versions that a machine's tools have."""

import re


def numbers(text: str) -> tuple[int, ...]:
    """Return every number in a text, as a key to sort by: `gcc-9` comes before `gcc-12`."""
    return tuple(map(int, re.findall(r"\d+", text)))
