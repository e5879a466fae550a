"""Refuses to write an SDK where it would replace a user's files, or what it is made from."""

import filecmp
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path

from tfsmith.problems import TfsmithError
from tfsmith.sdk.pieces import Alias, Leaf, Piece, Tree, leaves

DRAFT = ".tfsmith-draft-"
"""The start of the name of the folder in which a run prepares its files."""

_SHOWN = 5


def refuse_overlap(pieces: Mapping[str, Piece], names: Iterable[str], output: Path) -> None:
    """Raise TfsmithError if writing at `names` would replace, or add to, a source of the pieces."""
    sources = _sources(pieces.values())
    above_sources = {parent for source in sources for parent in source.parents}
    for name in names:
        place = (output / name).parent.resolve() / Path(name).name
        within_a_source = not sources.isdisjoint((place, *place.parents))
        if within_a_source or place in above_sources:
            raise TfsmithError.of("sdk-output-is-input", [str(place)], output=output)


def refuse_other_files(
    pieces: Mapping[str, Piece], earlier: Mapping[str, str], output: Path
) -> None:
    """Raise TfsmithError if `output` holds a file that neither the earlier nor the new SDK has.

    Comparing with the new SDK names the very file that was edited, and lets a run finish the work
    of one that was killed.
    """
    others = list(islice(_would_be_lost(pieces, earlier, output), _SHOWN))
    if others:
        raise TfsmithError.of("sdk-output-not-empty", others, output=output)


def _sources(pieces: Iterable[Piece]) -> set[Path]:
    """Return where pieces come from. Of a link, that is both the link and what it leads to."""
    sources = set()
    for piece in pieces:
        path = piece.base if isinstance(piece, Tree) else piece
        if isinstance(path, Path):
            sources.add(path.resolve())
            sources.add(path.parent.resolve() / path.name)
    return sources


def _would_be_lost(
    pieces: Mapping[str, Piece], earlier: Mapping[str, str], output: Path
) -> Iterator[str]:
    unknown = _unknown_files(output, output, earlier)
    first = next(unknown, None)
    if first is None:  # the usual case, which needs no list of the SDK's thousands of headers
        return
    as_links = _leaves(pieces, linked=True)
    as_copies = _leaves(pieces, linked=False)
    for name in chain([first], unknown):
        path = output / name
        if path.is_symlink():
            same = _is_link_to(path, as_links.get(name))
        else:
            same = _is_copy_of(path, as_copies.get(name))
        if not same:
            yield name


def _unknown_files(folder: Path, output: Path, earlier: Mapping[str, str]) -> Iterator[str]:
    if not folder.is_dir():
        return
    for path in sorted(folder.iterdir()):
        name = path.relative_to(output).as_posix()
        if name in earlier or name.startswith(DRAFT):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _unknown_files(path, output, earlier)
        else:
            yield name


def _leaves(pieces: Mapping[str, Piece], *, linked: bool) -> dict[str, Leaf]:
    found: dict[str, Leaf] = {}
    for name, piece in pieces.items():
        found.update(leaves(name, piece, linked=linked))
    return found


def _is_link_to(link: Path, leaf: Leaf | None) -> bool:
    if isinstance(leaf, Alias):
        return os.readlink(link) == leaf.of
    return isinstance(leaf, Path) and os.readlink(link) == str(leaf)


def _is_copy_of(file: Path, leaf: Leaf | None) -> bool:
    if isinstance(leaf, Path):
        return filecmp.cmp(file, leaf, shallow=False)
    return isinstance(leaf, bytes) and file.is_file() and file.read_bytes() == leaf
