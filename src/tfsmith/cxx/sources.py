"""What can be told from the text of C++ sources, before any compiler runs."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tfsmith.cxx import lexer

PORTABLE_HEADER = "tfsmith/op.h"
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc")
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^>"\n]+)[>"]', re.MULTILINE)
WHEEL_HEADERS = (
    "tensorflow/",
    "tsl/",
    "xla/",
    "absl/",
    "third_party/",
    "google/",
    "Eigen/",
    "unsupported/",
)
_SYSTEM = (Path("/usr/include"), Path("/usr/local/include"))


def code(file: Path) -> str:
    """Return a file's text with its lines joined and its comments taken out."""
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    return lexer.without_comments(text.replace("\\\n", ""))


def is_checkout(folder: Path) -> bool:
    """Return whether a folder has TensorFlow's headers, which must not hide the installed ones."""
    return os.path.isfile(os.path.join(folder, "tensorflow/core/framework/op_kernel.h"))


def own_header(name: str, mark: str, includer: Path, includes: Sequence[Path]) -> Path | None:
    """Return the project's file that an #include means, or None if it is not the project's."""
    for folder in (includer.parent, *includes) if mark == '"' else includes:
        if os.path.isfile(path := os.path.join(folder, name)):
            found = Path(os.path.normpath(path))
            return found if found.parent == includer.parent or not is_checkout(folder) else None
    return None


def included(
    sources: Iterable[Path], includes: Sequence[Path], foreign: tuple[str, ...]
) -> Iterator[tuple[str, Path | None]]:
    """Yield each name that the sources and their own headers include, with the project's file.

    A name that starts as one of `foreign` does is never the project's.
    """
    files = list(sources)
    seen = set(files)
    for file in files:
        for mark, name in INCLUDE.findall(code(file)):
            header = None if name.startswith(foreign) else own_header(name, mark, file, includes)
            yield name, header
            if header and header not in seen:
                seen.add(header)
                files.append(header)


def are_portable(sources: Iterable[Path], includes: Sequence[Path]) -> bool:
    """Return whether the sources use the portable header, and none of TensorFlow's."""
    found = False
    for name, header in included(sources, includes, (PORTABLE_HEADER,)):
        if not header and name.startswith(WHEEL_HEADERS):
            return False
        found |= name == PORTABLE_HEADER
    return found


def implied_includes(sources: Sequence[Path], includes: Sequence[Path], root: Path) -> list[Path]:
    """Return the folders near the sources from which their unresolved includes start.

    These are an include/ folder beside or above them, and the repository's root, from which
    projects made for Bazel name their headers.
    """
    wanted = {
        name
        for source in sources
        for mark, name in INCLUDE.findall(code(source))
        if (mark == '"' or "." in name) and not own_header(name, mark, source, includes)
    }
    near = [root, *(folder / "include" for folder in (root, *root.parents[:2]))]
    plain = [name for name in wanted if not name.startswith((*WHEEL_HEADERS, PORTABLE_HEADER))]
    found = [folder for folder in near if any((folder / name).is_file() for name in plain)]
    # A folder further up counts only if a name leads from it back down towards the project.
    for folder in (root, *root.parents[:-1]):
        names = [name for name in wanted if name.startswith(f"{folder.name}/")]
        files = [folder.parent / name for name in names]
        if any(
            at.is_file() and (folder.name != "tensorflow" or root in at.parents) for at in files
        ):
            found.append(folder.parent)
    return [folder for folder in found if folder not in _SYSTEM]
