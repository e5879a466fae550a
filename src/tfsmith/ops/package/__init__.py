"""A project's Python package, and the `_ops` folder in it: binaries, manifest and loader."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from tfsmith import disk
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
        return msgspec.toml.decode(file.read_text(encoding="utf-8-sig"), type=_Pyproject).project
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise TfsmithError.of("bad-settings", file=file, reason=error) from None


def find(root: Path) -> Path | None:
    """Return the package named after the project or, failing that, the only one in src/."""
    name = re.sub(r"[-_.]+", "_", metadata(root).name)
    named = [top / one for top in (root / "src", root) for one in (name, name.lower()) if one]
    others = [file.parent for file in root.glob("src/*/__init__.py")]
    candidates = named + (others if len(others) == 1 else [])
    return next((folder for folder in candidates if (folder / "__init__.py").is_file()), None)


def write_ops(
    folder: Path, name: str, libraries: Mapping[str | None, Path], ops: Sequence[str]
) -> None:
    """Fill an `_ops` folder. `libraries` has each release's binary; None stands for all."""
    entries = []
    for release, library in libraries.items():
        file = f"{release or 'portable'}/{name}{library.suffix}"
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(library, folder / file)
        entries.append(manifest.Binary(file, release))
    listed = manifest.Manifest(manifest.VERSION, tuple(entries), tuple(sorted(ops)))
    disk.write(folder / manifest.NAME, msgspec.json.format(msgspec.json.encode(listed)) + b"\n")
    shutil.copyfile(_LOADER, folder / "__init__.py")


def function_name(op: str) -> str:
    """Return what TensorFlow calls an op's Python function: zero_out, conv2d, text_split."""
    word_start = r"(?<=[a-z])(?=[A-Z])|(?<=[^>])(?=[A-Z][a-z])"
    return re.sub(word_start, "_", op).replace(">", "_").lower()
