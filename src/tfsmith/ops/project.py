"""What to compile: source files, a folder of them, or the `op` tables of a project file."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from tfsmith import settings
from tfsmith.cxx import sources as source_text
from tfsmith.problems import TfsmithError

SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".c", ".cu")
MAX_SOURCES = 2000
MAX_LIBRARIES = 200
_SKIPPED_FOLDER = re.compile(
    r"\..*|(unit_?)?tests?|testing|testdata|benchmarks?|build|cmake-build-.*|CMakeFiles|dist"
    r"|bazel-.*|node_modules|site-packages|googletest|gtest",
    re.IGNORECASE,
)
_SKIPPED_FILE = re.compile(r"\.|tests?[_.]|.*_((unit)?tests?|benchmark)\.", re.IGNORECASE)


class Table(msgspec.Struct, frozen=True, rename="kebab"):
    """An `op` table, which describes one library.

    Paths are relative to the table's file. `sources` and `exclude` can hold globs.
    """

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
    """The inputs of one op library.

    Paths are absolute. Each of `libraries` is a name, such as `z`, or the path of a file.
    """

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


def has_sources(folder: Path) -> bool:
    """Return whether a folder holds a source file that a build of it would compile."""
    return any(_walk(folder, []))


def require_ops(paths: Iterable[Path]) -> None:
    """Raise TfsmithError unless each value of `--ops` is a file or a folder."""
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise TfsmithError.of("ops-not-found", path=path.absolute())


def require_distinct_ops(ops: Mapping[str, Iterable[str]]) -> None:
    """Raise TfsmithError if two libraries register the same op. `ops` maps names to their ops.

    TensorFlow would load both without a word, and then fail to run the op.
    """
    owners: dict[str, str] = {}
    for library, names in ops.items():
        for op in names:
            if (first := owners.setdefault(op, library)) != library:
                raise TfsmithError.of("op-in-two-libraries", first=first, second=library, op=op)


def read_all(paths: Sequence[Path]) -> tuple[Project, ...]:
    """Return the libraries that some source files, folders or one project file describe.

    There are several only for a project file with several `[[op]]` tables. They come in the
    file's order, which is also the order to load them in, and have the same `root` and `tf`.
    Raises TfsmithError for a missing path, a bad project file, or a library with no source.
    """
    given = [Path(os.path.abspath(os.path.expanduser(path))) for path in paths]
    if not given:
        raise TfsmithError.of("no-op-sources", where="the list of sources")
    first = given[0]
    if len(given) == 1:
        file = settings.find(first) if first.is_dir() else first
        if file and file.suffix.lower() == ".toml" and file.is_file():
            return tuple(_assemble(file.parent, [], table, file) for table in _tables(file))
    return (_assemble(first if first.is_dir() else first.parent, given, Table(), None),)


def read(paths: Sequence[Path]) -> Project:
    """Return the only library of `read_all`. Raises TfsmithError as it does, or for several."""
    first, *others = found = read_all(paths)
    if others:
        names = ", ".join(one.name for one in found)
        raise TfsmithError.of("several-op-libraries", folder=first.root, names=names)
    return first


def _tables(file: Path) -> list[Table]:
    def refuse(reason: str) -> TfsmithError:
        return TfsmithError.of("bad-settings", file=file, reason=reason)

    tables = settings.read_tables(file, "op", Table)
    if not 1 <= len(tables) <= MAX_LIBRARIES:
        raise refuse(f"it has {len(tables)} `op` tables, and must have 1 to {MAX_LIBRARIES}")
    if len(tables) == 1:
        return tables
    names = set()
    for number, table in enumerate(tables, 1):
        if not (table.name and table.sources):
            missing = "`sources`" if table.name else "a `name`"
            raise refuse(f"`op` table {number} needs {missing}, because there are several tables")
        # On macOS and Windows, names that differ only in letter case are the same file.
        if table.name.casefold() in names:
            raise refuse(f"two `op` tables have the name `{table.name}`")
        names.add(table.name.casefold())
    releases = tuple(dict.fromkeys(release for table in tables for release in table.tf))
    return [msgspec.structs.replace(table, tf=releases) for table in tables]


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
    """Return a library's name unchanged or, if it is the path of a file, the absolute path."""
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
    """Yield a folder's sources, except its tests, and add its include/ folders to `includes`."""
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
