"""Finds the TensorFlow that an interpreter would import."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from tfsmith import process
from tfsmith.installs import metadata, package
from tfsmith.installs.installation import Distribution, Installation
from tfsmith.problems import TfsmithError

_MARK = "tfsmith-path "
# The current folder is dropped from the path first, so that a json.py there is not imported.
_ASK = (
    "import sys; sys.path[:] = filter(None, sys.path); import json; "
    f"print('\\n{_MARK}' + json.dumps(sys.path))"
)


def search_path(python: Path, *, afresh: bool = False) -> tuple[Path, ...]:
    """Return an interpreter's `sys.path`. Raises TfsmithError if it does not run.

    For our own interpreter it is this process's, unless `afresh`: build isolation changes that.
    """
    if os.fspath(python) == sys.executable and not afresh:
        return tuple(Path(os.path.abspath(folder)) for folder in sys.path if folder)
    output = process.probe([python, "-c", _ASK], timeout=60) or ""
    _, marked, rest = output.partition("\n" + _MARK)
    if not marked:
        raise TfsmithError.of("python-not-found", spec=python)
    return tuple(Path(os.path.abspath(folder)) for folder in json.loads(rest.splitlines()[0]))


def find(python: Path, *, afresh: bool = False) -> Installation:
    """Return the TensorFlow that `python` imports, without importing it.

    Raises TfsmithError if it has none, or a damaged one.
    """
    if found := find_in(search_path(python, afresh=afresh), python):
        return found
    from tfsmith.host import pythons

    install = pythons.pip(python, "install", "tensorflow")
    raise TfsmithError.of("tensorflow-not-installed", python=python, install=install)


def find_in(folders: Iterable[Path], python: Path) -> Installation | None:
    """Return the first TensorFlow on an interpreter's search path, if there is one."""
    for folder in folders:
        if any(package.is_built(folder / name) for name in package.NAMES):
            return package.read(folder / "tensorflow", python)
    return None


def distributions(python: Path) -> tuple[Distribution, ...]:
    """Return every TensorFlow distribution that `python` sees, in the order of its search."""
    folders = dict.fromkeys(folder.resolve() for folder in search_path(python))
    return tuple(found for folder in folders for found in metadata.in_folder(folder))
