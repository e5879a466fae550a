"""Separates Bazel's flags into those that anyone may see, and those that hold a credential."""

from collections.abc import Iterable

from tfsmith.credentials import HEADER_FLAG, public


def split(flags: Iterable[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the flags without headers and passwords, and those that held one, whole."""
    shown: list[str] = []
    secret, words = [], iter(flags)
    for word in words:
        flag = f"{word}={next(words, '')}" if HEADER_FLAG.fullmatch(word) else word
        if flag != public(flag) and not flag.startswith("-") and shown:
            flag = f"{shown.pop()}={flag}"  # a URL given as a word of its own
        if HEADER_FLAG.match(flag) or flag != public(flag):
            secret.append(flag)
        if not HEADER_FLAG.match(flag):
            shown.append(public(flag))
    return tuple(shown), tuple(secret)
