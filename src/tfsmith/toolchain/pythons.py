"""Chooses or provisions an interpreter, and makes environments of PyPI packages."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from tfsmith import cache, process, progress
from tfsmith.host import pythons
from tfsmith.host.pythons import Python
from tfsmith.problems import TfsmithError
from tfsmith.toolchain import conda
from tfsmith.versions import version_key

OLDEST_FOR_UV = (3, 8)
OLD_VIRTUALENV = "virtualenv<20.22"  # the last that makes environments for Python 2.7 and 3.6


def resolve(spec: str | None) -> Python:
    """Return the interpreter that `--python` means; without it, the active one.

    A version that this machine lacks comes from conda-forge. Raises TfsmithError.
    """
    path: Path | None
    if not spec:
        path = pythons.active()
    elif not pythons.VERSION.fullmatch(spec):
        path = pythons.named(spec)
    elif installed := pythons.find(spec):
        return installed
    else:
        path = pythons.inside(conda.environment([f"python={spec}", "pip"]))
    found = path and pythons.describe(path)
    if not found:
        raise TfsmithError.of("python-not-found", spec=spec or path)
    return found


def environment(base: Python, requirements: Sequence[str], no_deps: Sequence[str] = ()) -> Python:
    """Return the interpreter of a cached environment made from `base`, with these packages."""

    def make(folder: Path) -> None:
        with progress.step(f"Install {', '.join(requirements)} for Python {base.minor}"):
            python = create(base, folder)
            install(python, requirements)
            install(python, no_deps, "--no-deps")

    name = _entry_name(base, requirements, no_deps)
    if cache.ready("venv", name) and not pythons.inside(cache.root() / "venv" / name):
        cache.evict("venv", name)  # its base interpreter is gone
    return _interpreter(cache.obtain("venv", name, make), base)


def create(base: Python, folder: Path, *index: str) -> Python:
    """Make an empty virtual environment in `folder`, and return its interpreter.

    An old Python needs a tool for that, from PyPI or from the `index` that `only_from` gives.
    """
    if _suits_uv(base):
        _uv("making an environment", "venv", "--allow-existing", "--python", base.path, folder)
    else:
        tool = ["tool", "run", *index, "--python", sys.executable, "--from", OLD_VIRTUALENV]
        _uv("making an environment", *tool, "virtualenv", "--python", base.path, folder)
    return _interpreter(folder, base)


def install(python: Python, requirements: Sequence[str | Path], *options: str) -> None:
    """Install packages or wheel files into an environment that tfsmith made."""
    if not requirements:
        return
    what = f"installing {', '.join(map(str, requirements))}"
    if _suits_uv(python):
        # Compile as pip does. Without byte code, importing TensorFlow takes three times as long.
        if "--no-compile" not in options:
            options += ("--compile-bytecode",)
        _uv(what, "pip", "install", "--python", python.path, *options, "--", *requirements)
    else:
        pip: process.Argv = [python.path, "-m", "pip", "install", "--prefer-binary"]
        process.run([*pip, *options, "--", *requirements]).check(what)


def only_from(folder: str | None) -> tuple[str, ...]:
    """Return the options that make a folder of wheels stand in for PyPI; none for no folder."""
    if not folder:
        return ()
    return "--no-index", f"--find-links={folder}"


def gather(base: Python, requirements: Sequence[str], no_deps: Sequence[str], folder: Path) -> None:
    """Save in `folder` every wheel that an environment needs, for `only_from` to install offline.

    `base` must have pip, as uv cannot save wheels. What PyPI has only as source is built.
    """
    _save_wheels(base, requirements, "wheel", "--wheel-dir", folder)
    _save_wheels(base, no_deps, "wheel", "--no-deps", "--wheel-dir", folder)
    if not _suits_uv(base):
        # virtualenv runs in our interpreter, and not in `base`.
        ours = "--python-version={}.{}".format(*sys.version_info)
        download = ("download", "--only-binary=:all:", ours, "--dest", folder)
        _save_wheels(base, [OLD_VIRTUALENV], *download)


def _save_wheels(base: Python, wanted: Sequence[str], *pip_arguments: str | Path) -> None:
    if not wanted:
        return
    env = {**os.environ, "PIP_NO_CACHE_DIR": "1", "PIP_PREFER_BINARY": "1"}
    if index := os.environ.get("UV_DEFAULT_INDEX"):
        env["PIP_INDEX_URL"] = index
    argv: process.Argv = [base.path, "-m", "pip", *pip_arguments, "--", *wanted]
    process.run(argv, env=env).check(f"fetching {', '.join(wanted)}")


def _entry_name(base: Python, requirements: Sequence[str], no_deps: Sequence[str]) -> str:
    readable = "bare"
    if requirements:
        readable = re.sub(r"[^\w.]+", "-", requirements[0])[:40].strip("-.")
    key = cache.key(base.path.resolve(), base.version, requirements, no_deps)[:8]
    return f"{readable}-py{base.minor}-{key}"


def _suits_uv(python: Python) -> bool:
    return version_key(python.minor) >= OLDEST_FOR_UV


def _interpreter(folder: Path, base: Python) -> Python:
    path = pythons.inside(folder)
    if not path:
        raise TfsmithError.of("python-not-found", spec=folder)
    return Python(path, base.version)


def _uv(what: str, *arguments: str | Path) -> None:
    from uv import find_uv_bin

    store = cache.obtain("packages", "uv", lambda _: None, resume=True)
    defaults = {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_PROGRESS": "1"}
    if index := os.environ.get("PIP_INDEX_URL"):
        defaults["UV_DEFAULT_INDEX"] = index
    env = {**defaults, **os.environ, "UV_CACHE_DIR": str(store)}
    env.pop("UV_COMPILE_BYTECODE", None)  # uv refuses it beside --no-compile
    # From the cache, so that the settings of a project in the user's folder do not apply.
    process.run([find_uv_bin(), *arguments], env=env, cwd=store.parent).check(what)
