"""Finds the project that owns a symbol, a header or a library. owners.toml holds the data."""

import re
from functools import cache
from typing import Literal

import msgspec

from tfsmith.binaries.demangle import demangle
from tfsmith.releases import table

_DECORATION = re.compile(
    r"(?:typeinfo(?: name)?|vtable|VTT|guard variable) for |(?:non-)?virtual thunk to |__imp_"
)
_ABSEIL = re.compile(r"lts_(?:\d{8}|\d{4}_\d\d_\d\d)")


class Owner(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A project that defines symbols, headers or libraries. owners.toml describes the fields."""

    name: str
    kind: Literal["tensorflow", "bundled", "cuda", "runtime", "library"] = "library"
    flag: str = ""
    debian: str = ""
    redhat: str = ""
    symbols: str = ""
    headers: str = ""
    libraries: str = ""


@cache
def every() -> list[Owner]:
    """Return all the owners, in the order in which they are tried."""
    return msgspec.convert(table.load("owners")["owner"], list[Owner])


def of_symbol(symbol: str) -> Owner | None:
    """Return the owner of a symbol, mangled or not. None means that it is likely the user's own."""
    name = qualified_name(symbol)
    for owner in every():
        if owner.symbols and re.match(owner.symbols, name):
            return owner
    return None


def of_header(header: str) -> Owner | None:
    """Return the owner of a header, given as it stands in an #include line."""
    path = header.replace("\\", "/")
    for owner in every():
        if owner.headers and re.match(owner.headers, path):
            return owner
    return None


def of_library(library: str) -> Owner | None:
    """Return the owner of a library, given as `z`, `-lz`, `libz.so.1` or a path."""
    file = re.split(r"[/\\]", library)[-1]
    stem = re.sub(r"^(?:-l:?)?(?:lib)?|(?:\.\d+)*\.(?:so|a|dylib|lib|dll)\b.*", "", file)
    for owner in every():
        if owner.libraries and re.fullmatch(owner.libraries, stem):
            return owner
    return None


def abseil_releases(text: str) -> str | None:
    """Return the releases whose wheels have the Abseil version that `text` names, as a span."""
    found = _ABSEIL.search(text)
    if not found:
        return None
    spans: dict[str, str] = table.load("owners")["abseil"]
    return spans.get(found[0])


def tensorflow_releases(name: str) -> str | None:
    """Return the span of releases that a symbol or a library's file name belongs to, if it shows.

    `Range.parse` reads the span.
    """
    words = demangle(name)
    if span := abseil_releases(words):
        return span
    spans: dict[str, str] = table.load("owners")["tensorflow"]
    for pattern, span in spans.items():
        if re.search(pattern, words):
            return span
    return None


def qualified_name(symbol: str) -> str:
    """Return a symbol's name with its namespaces, and without its types or its version."""
    words = _DECORATION.sub("", demangle(symbol.partition("@GLIBC")[0]))
    words = words.replace("(anonymous namespace)::", "")
    if words.startswith(("operator new", "operator delete")):
        return words.partition("(")[0]
    words = _without_template_arguments(words)
    # What comes before the parameters is any return type, and then the name.
    head = re.split(r"[(<@]|\boperator\b", words)[0].split()
    if not head:
        return ""
    return head[-1].lstrip("*&")


def _without_template_arguments(words: str) -> str:
    while True:
        words, count = re.subn(r"<[^<>]*>", "", words)
        if not count:
            return words
