"""What to compile: source files, a folder of them, or the `op` table of a project file."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from tfsmith import settings
from tfsmith.ops import sources as source_text
from tfsmith.problems import TfsmithError

SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".c", ".cu")
MAX_SOURCES = 2000
_SKIPPED_FOLDER = re.compile(
    r"\..*|(unit_?)?tests?|testing|testdata|benchmarks?|build|cmake-build-.*|CMakeFiles|dist"
    r"|bazel-.*|node_modules|site-packages|googletest|gtest",
    re.IGNORECASE,
)
_SKIPPED_FILE = re.compile(r"\.|tests?[_.]|.*_((unit)?tests?|benchmark)\.", re.IGNORECASE)


class Table(msgspec.Struct, frozen=True, rename="kebab"):
    """The `op` table. Paths are relative to its file, and `sources` and `exclude` take globs."""

    name: str | None = None
    sources: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    includes: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    cuda_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    library_dirs: tuple[str, ...] = ()
    tf: tuple[str, ...] = ()


class Project(msgspec.Struct, frozen=True, kw_only=True):
    """The inputs of one op library. Paths are absolute; a library is a name or a file's path."""

    name: str
    root: Path
    sources: tuple[Path, ...]
    includes: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    cuda_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    library_dirs: tuple[Path, ...] = ()
    tf: tuple[str, ...] = ()

    @property
    def portable(self) -> bool:
        """Whether the sources include <tfsmith/op.h>, and none of TensorFlow's own headers."""
        return source_text.are_portable(self.sources, self.includes)


def is_cuda(source: Path) -> bool:
    """Return whether nvcc compiles this file: `.cu`, or TensorFlow's `.cu.cc`."""
    return ".cu" in [suffix.lower() for suffix in source.suffixes[-2:]]


def require_ops(paths: Iterable[Path]) -> None:
    """Raise TfsmithError unless each value of `--ops` is a file or a folder."""
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise TfsmithError.of("ops-not-found", path=path.absolute())


def read(paths: Sequence[Path]) -> Project:
    """Return the project that some source files, folders or one project file make.

    Raises TfsmithError for a missing path, a bad project file, or no source at all.
    """
    given = [Path(os.path.abspath(os.path.expanduser(path))) for path in paths]
    if not given:
        raise TfsmithError.of("no-op-sources", where="the list of sources")
    first = given[0]
    if len(given) == 1:
        file = settings.find(first) if first.is_dir() else first
        if file and file.suffix.lower() == ".toml" and file.is_file():
            return _assemble(file.parent, [], settings.read(file, "op", Table), file)
    return _assemble(first if first.is_dir() else first.parent, given, Table(), None)


def _assemble(root: Path, given: list[Path], table: Table, file: Path | None) -> Project:
    for pattern in table.sources:
        given += _matches(root, pattern) or [root / pattern]
    excluded = {path for pattern in table.exclude for path in _matches(root, pattern)}
    found: list[Path] = []
    includes = _folders(root, table.includes, file)
    for path in given or [root]:
        if path.is_dir():
            found += _walk(path, includes)
        elif not path.is_file():
            raise TfsmithError.of("op-source-missing", path=path)
        elif path.suffix.lower() in SUFFIXES:
            found.append(path)
        elif path.suffix.lower() not in source_text.HEADER_SUFFIXES:
            raise TfsmithError.of("not-an-op-source", path=path, suffixes=", ".join(SUFFIXES))
    sources = [one for one in dict.fromkeys(found) if excluded.isdisjoint((one, *one.parents))]
    if not sources:
        raise TfsmithError.of("no-op-sources", where=file or (given or [root])[0])
    if table.name is not None and not re.fullmatch(r"\w[\w.+-]*", table.name):
        reason = "`name` must be a plain file name, such as zero_out"
        raise TfsmithError.of("bad-settings", file=file, reason=reason)
    includes += source_text.implied_includes(sources, includes, root)
    stem = sources[0].name.split(".")[0] if not file and given[0].is_file() else root.name
    return Project(
        name=table.name or re.sub(r"[^\w.+-]+", "_", stem).strip(".-") or "ops",
        root=root,
        sources=tuple(sources),
        includes=tuple(dict.fromkeys(includes)),
        defines=table.defines,
        flags=table.flags,
        cuda_flags=table.cuda_flags,
        link_flags=table.link_flags,
        libraries=tuple(library_at(root, library) for library in table.libraries),
        library_dirs=tuple(_folders(root, table.library_dirs, file)),
        tf=table.tf,
    )


def library_at(root: Path, library: str) -> str:
    """Return a library's name as it is, and its file's path made absolute."""
    is_file = re.search(r"[/\\]|\.(a|o|so(\.\d+)*|dylib)$", library)
    return os.path.abspath(root / library) if is_file else library


def _matches(root: Path, pattern: str) -> list[Path]:
    names = sorted(glob.glob(pattern, root_dir=root, recursive=True))
    return [Path(os.path.abspath(root / name)) for name in names]


def _folders(root: Path, names: Iterable[str], file: Path | None) -> list[Path]:
    folders = [Path(os.path.abspath(root / os.path.expanduser(name))) for name in names]
    for folder in folders:
        if not folder.is_dir():
            raise TfsmithError.of("bad-settings", file=file, reason=f"{folder} is not a folder")
    return folders


def _walk(top: Path, includes: list[Path]) -> Iterator[Path]:
    """Yield a folder's sources, less its tests, and add its include/ folders to `includes`."""
    count = 0
    for parent, folders, files in os.walk(top):
        if parent != str(top) and ("pyvenv.cfg" in files or "conda-meta" in folders):
            folders.clear()
            continue
        if "include" in folders:
            includes.append(Path(parent, "include"))
            folders.remove("include")
        folders[:] = sorted(name for name in folders if not _SKIPPED_FOLDER.fullmatch(name))
        for name in sorted(files):
            if name.lower().endswith(SUFFIXES) and not _SKIPPED_FILE.match(name):
                if (count := count + 1) > MAX_SOURCES:
                    raise TfsmithError.of("too-many-op-sources", folder=top, limit=MAX_SOURCES)
                yield Path(parent, name)
