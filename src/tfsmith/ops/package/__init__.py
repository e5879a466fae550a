"""A project's Python package, and the `_ops` folder in it: binaries, manifest and loader."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from tfsmith import disk, settings
from tfsmith.ops.package import manifest
from tfsmith.problems import TfsmithError

FOLDER = "_ops"
_LOADER = Path(__file__).with_name("loader_script.py")


class Metadata(msgspec.Struct, frozen=True, rename="kebab"):
    """What tfsmith needs of a pyproject.toml's `project` table."""

    name: str = ""
    dependencies: tuple[str, ...] = ()
    optional_dependencies: dict[str, tuple[str, ...]] = {}


class _Pyproject(msgspec.Struct, frozen=True):
    project: Metadata = Metadata()


def metadata(root: Path) -> Metadata:
    """Return the `project` table, empty if there is none. Raises TfsmithError for a bad one."""
    file = root / "pyproject.toml"
    if not file.is_file():
        return Metadata()
    try:
        return msgspec.convert(settings.read_toml(file), _Pyproject).project
    except msgspec.ValidationError as error:
        raise TfsmithError.of("bad-settings", file=file, reason=error) from None


def find(root: Path) -> Path | None:
    """Return the package named after the project or else the only package in src/."""
    name = re.sub(r"[-_.]+", "_", metadata(root).name)
    candidates = []
    if name:
        for parent in (root / "src", root):
            candidates += [parent / name, parent / name.lower()]
    in_src = [file.parent for file in root.glob("src/*/__init__.py")]
    if len(in_src) == 1:
        candidates += in_src
    return next((folder for folder in candidates if (folder / "__init__.py").is_file()), None)


def write(
    folder: Path, libraries: Mapping[str, Mapping[str | None, Path]], ops: Sequence[str]
) -> list[Path]:
    """Fill an `_ops` folder, and return the binaries in it.

    `libraries` maps each library's name to its binary for each release. A portable library has
    one binary, whose release is None.
    """
    entries = []
    copies = {}
    # A loader takes all the entries of one release. So in a package that also has classic
    # libraries, a portable one is listed under each of their releases.
    for release in _releases(libraries) or [None]:
        for name, binaries in libraries.items():
            built_for = release if release in binaries else None
            file = f"{built_for or 'portable'}/{name}{binaries[built_for].suffix}"
            copies[folder / file] = binaries[built_for]
            entries.append(manifest.Binary(file, release))
    for copy, binary in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(binary, copy)
    listed = manifest.Manifest(manifest.VERSION, tuple(entries), tuple(sorted(ops)))
    disk.write(folder / manifest.NAME, msgspec.json.format(msgspec.json.encode(listed)) + b"\n")
    disk.write(folder / "__init__.py", _LOADER.read_bytes() + b"\n\nglobals().update(_load())\n")
    return list(copies)


def function_name(op: str) -> str:
    """Return what TensorFlow calls an op's Python function: zero_out, conv2d, text_split."""
    word_start = r"(?<=[a-z])(?=[A-Z])|(?<=[^>])(?=[A-Z][a-z])"
    return re.sub(word_start, "_", op).replace(">", "_").lower()


def _releases(libraries: Mapping[str, Mapping[str | None, Path]]) -> list[str | None]:
    releases: list[str | None] = []
    for binaries in libraries.values():
        releases += filter(None, binaries)
    return list(dict.fromkeys(releases))
