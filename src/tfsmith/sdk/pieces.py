"""What can be at a path of an SDK, and how it breaks down into single files and links."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec


class Alias(msgspec.Struct, frozen=True):
    """Another name for the file `of` in the same folder."""

    of: str


class Tree(msgspec.Struct, frozen=True):
    """The folder `base`, if there is one, with some `files` added or replaced."""

    base: Path | None
    files: Mapping[str, bytes]


Leaf = Path | bytes | Alias
"""A file or folder to link or copy, the content of a new file, or an alias."""

Piece = Leaf | Tree
"""What a run replaces as a whole."""


def leaves(name: str, piece: Piece, *, linked: bool) -> Iterator[tuple[str, Leaf]]:
    """Yield what to write for the piece at `name`, in order.

    With `linked`, a folder that nothing is added to stays whole, so that one link stands for it.
    """
    if isinstance(piece, Tree):
        for inner, child in sorted(_children(piece).items()):
            yield from leaves(f"{name}/{inner}", child, linked=linked)
    elif isinstance(piece, Path) and not linked and piece.is_dir():
        yield from ((f"{name}/{inner}", file) for inner, file in files_in(piece))
    else:
        yield name, piece


def files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each file under a folder with its relative name, in order. Links are followed."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        # Following a link to a folder above this one would never end.
        folders[:] = [name for name in sorted(folders) if not _leads_upwards(real, name)]
        inner = Path(parent).relative_to(folder)
        for name in sorted(names):
            file = Path(parent, name)
            if file.is_file():
                yield (inner / name).as_posix(), file


def _leads_upwards(folder: str, name: str) -> bool:
    return Path(folder).is_relative_to(os.path.realpath(os.path.join(folder, name)))


def _children(tree: Tree) -> dict[str, Piece]:
    own = {}
    if tree.base:
        own = {entry.name: entry for entry in tree.base.iterdir()}
    children: dict[str, Piece] = {name: entry for name, entry in own.items() if entry.exists()}
    return children | merge(own, tree.files)


def merge(entries: Mapping[str, Path], files: Mapping[str, bytes]) -> dict[str, Piece]:
    """Return the entries of a folder that change, or appear, when `files` are added under it."""
    found: dict[str, Piece] = {}
    deeper: dict[str, dict[str, bytes]] = {}
    for path, content in files.items():
        first, _, rest = path.partition("/")
        if rest:
            deeper.setdefault(first, {})[rest] = content
        else:
            found[first] = content
    return found | {name: Tree(entries.get(name), inner) for name, inner in deeper.items()}
