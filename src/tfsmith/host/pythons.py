"""Finds Python interpreters and asks them what they are."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from glob import glob
from pathlib import Path

import msgspec

from tfsmith import process, progress, versions

VERSION = re.compile(r"\d(\.\d+){0,2}")
"""A value of `--python` that is a version, and not a path."""
_NAME = re.compile(r"python(\d\.\d+|\d)?(\.exe)?", re.IGNORECASE)
_ASK = "import sys; print('python %d.%d.%d' % sys.version_info[:3])"


class Python(msgspec.Struct, frozen=True):
    """An interpreter. Its path is not resolved, since a link is what makes an environment."""

    path: Path
    version: str

    @property
    def minor(self) -> str:
        """The version without its patch number, such as 3.11."""
        return versions.minor(self.version)


def inside(environment: Path) -> Path | None:
    """Return the interpreter of a virtual or conda environment, if the folder is one."""
    for name in ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe"):
        if (environment / name).exists():
            return environment / name
    return None


def active() -> Path:
    """Return the interpreter of the activated environment, or else the one that runs tfsmith."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        folder = os.environ.get(variable)
        if not folder:
            continue
        if found := inside(Path(folder)):
            return found
    return Path(sys.executable)


def named(spec: str) -> Path | None:
    """Return the interpreter that a path, an environment's folder or a command's name means."""
    path = Path(os.path.abspath(os.path.expanduser(spec)))
    if path.is_dir():
        return inside(path)
    if path.is_file():
        return path
    if found := shutil.which(spec):
        return Path(os.path.abspath(found))
    return None


def describe(path: Path) -> Python | None:
    """Return an interpreter with its version, or None if it does not run."""
    if os.path.realpath(path) == os.path.realpath(sys.executable):
        return Python(path, "{}.{}.{}".format(*sys.version_info))
    output = process.probe([path, "-ESc", _ASK]) or ""
    if match := re.search(r"^python (\S+)", output, re.M):
        return Python(path, match[1])
    return None


def find(version: str) -> Python | None:
    """Return an installed interpreter of a version such as 3.11 or 3.11.7."""
    minor = versions.minor(version)
    for path in (active(), *_candidates()):
        if _is_named_for_another(path, minor):
            continue
        found = describe(path)
        if found and f"{found.version}.".startswith(f"{version}."):
            return found
    return None


def installed() -> tuple[Python, ...]:
    """Return every interpreter on PATH or kept by pyenv or uv, each once."""
    from concurrent.futures import ThreadPoolExecutor

    # In reverse, so that of several links to one interpreter the first is kept.
    distinct = {path.resolve(): path for path in reversed([active(), *_candidates()])}
    with ThreadPoolExecutor() as pool:
        found = pool.map(progress.inheriting(describe), reversed(distinct.values()))
        return tuple(filter(None, found))


def pip(python: Path, verb: str, *arguments: str) -> str:
    """Return a pip command that the user can paste. It uses uv if the environment has only that."""
    settings = python.parent.parent / "pyvenv.cfg"
    made_by_uv = settings.is_file() and b"\nuv = " in settings.read_bytes()
    if made_by_uv and not any(python.parent.glob("pip3*")):
        return shlex.join(["uv", "pip", verb, "--python", str(python), *arguments])
    command = [str(python), "-m", "pip", verb]
    if verb == "uninstall":
        command.append("-y")
    return shlex.join([*command, *arguments])


def _is_named_for_another(path: Path, minor: str) -> bool:
    """Return whether an interpreter's file name states another version, so it need not be run."""
    if "." not in minor:
        return False
    stated = re.search(r"\d\.\d+", os.path.basename(os.path.realpath(path)))
    return stated is not None and stated[0] != minor


def _candidates() -> Iterator[Path]:
    for folder in _folders():
        can_be_listed = os.access(folder, os.R_OK) and folder.is_dir()
        if not can_be_listed:
            continue
        for name in sorted(os.listdir(folder)):
            if _NAME.fullmatch(name):
                yield folder / name


def _folders() -> Iterator[Path]:
    home = Path(os.path.expanduser("~"))
    pyenv = Path(os.environ.get("PYENV_ROOT") or home / ".pyenv")
    for folder in map(Path, os.get_exec_path()):
        # A pyenv shim is slow, and fails unless its version is selected.
        if folder != pyenv / "shims":
            yield folder
    for store in (pyenv / "versions", home / ".local/share/uv/python"):
        # Unlike Path.glob, this passes over a folder that is another user's, as after `sudo -E`.
        for name in sorted(glob("*/bin", root_dir=store), reverse=True):
            yield store / name
