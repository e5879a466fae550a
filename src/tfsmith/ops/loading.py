"""`tfsmith.load`: builds an op for the caller's own TensorFlow, and loads it."""

import os
import shlex
import sys
import threading
import warnings
from collections.abc import Iterable
from functools import cache as once
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from tfsmith import cache, installs
from tfsmith.ops import build, support
from tfsmith.ops import project as projects
from tfsmith.ops.options import Built
from tfsmith.problems import TfsmithError

PathLike = str | os.PathLike[str]
Several = PathLike | Iterable[PathLike]


class _Loaded(msgspec.Struct, frozen=True):
    module: ModuleType
    sources: tuple[Path, ...]
    ops: tuple[str, ...]


_loaded: dict[str, _Loaded] = {}
"""By the digest of each library, which names its folder."""
_loading = threading.Lock()


def load(
    sources: Several,
    *,
    includes: Several = (),
    defines: str | Iterable[str] = (),
    flags: str | Iterable[str] = (),
    libraries: Several = (),
    library_dirs: Several = (),
    cuda_archs: str | Iterable[str] = (),
    debug: bool = False,
) -> ModuleType:
    """Return the op module of source files, a folder or a project file, compiling it if need be.

    The keywords add to the project's settings. The same code gives the same module. Raises
    TfsmithError if it does not build, if one of its ops is already registered, or if this process
    holds an earlier version of it.
    """
    project = projects.read(_paths(sources))
    project = msgspec.structs.replace(
        project,
        includes=(*project.includes, *_paths(includes)),
        defines=(*project.defines, *_texts(defines)),
        flags=(*project.flags, *(shlex.split(flags) if isinstance(flags, str) else flags)),
        libraries=(
            *project.libraries,
            *(projects.library_at(Path(), one) for one in _texts(libraries)),
        ),
        library_dirs=(*project.library_dirs, *_paths(library_dirs)),
    )
    options = build.Options(
        debug=debug, cuda_archs=_texts(cuda_archs), precompile=support.may_precompile()
    )
    request = project, _installation(), options
    built = build.peek(*request) or build.build(*request)
    for message in built.messages:
        warnings.warn(message, stacklevel=2)
    with _loading:
        digest = built.library.parent.name
        if digest not in _loaded:
            _refuse_clashes(built, project)
            _refuse_abort(built)
            module = _tensorflow().load_op_library(str(built.library))
            _loaded[digest] = _Loaded(module, project.sources, built.ops)
        return _loaded[digest].module


def load_inline(code: str, *, cuda_code: str | None = None, **settings: Any) -> ModuleType:
    """Return the op module of C++ code, and of `cuda_code` if given. The rest is as in `load`."""
    files = {"inline.cc": code, **({"inline.cu": cuda_code} if cuda_code else {})}

    def write(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")

    folder = cache.obtain("inline", cache.key(files), write)
    return load([folder / name for name in files], **settings)


def _refuse_clashes(built: Built, project: projects.Project) -> None:
    """TensorFlow's loader says nothing of a second op of one name, and keeps the first."""
    from tensorflow.python.framework import op_def_registry

    for earlier in _loaded.values():
        if again := sorted(set(earlier.ops) & set(built.ops)):
            raise TfsmithError.of("restart-needed", what=f"op {again[0]}")
        if not built.ops and earlier.sources == project.sources:
            raise TfsmithError.of("restart-needed", what=project.name)
    for op in built.ops:
        if op_def_registry.get(op):
            evidence = ["TensorFlow itself, or a library that this process has loaded, has that op"]
            fix = "give the op another name, or restart Python and load only this library"
            raise TfsmithError.of("duplicate-registration", evidence, fix, op=op)


def _refuse_abort(built: Built) -> None:
    """AddressSanitizer ends a process in which it was not preloaded."""
    sanitized = any("-fsanitize=" in word for one in built.invocations for word in one.arguments)
    if sanitized and _installation().system == "linux":
        from tfsmith.ops import check

        if found := check.check(built.library, _installation()):
            raise TfsmithError(*found)


@once
def _installation() -> installs.Installation:
    file = getattr(_tensorflow(), "__file__", None)
    python = Path(sys.executable)
    return installs.read(Path(file).parent, python) if file else installs.find(python)


def _tensorflow() -> Any:
    try:
        import tensorflow
    except ModuleNotFoundError as error:
        if error.name != "tensorflow":
            raise
        from tfsmith.host import pythons

        fix = pythons.pip(Path(sys.executable), "install", "tensorflow")
        raise TfsmithError.of("tensorflow-not-installed", fix=fix, python=sys.executable) from None
    return tensorflow


def _texts(values: Several) -> tuple[str, ...]:
    several = [values] if isinstance(values, str | os.PathLike) else values
    return tuple(os.fspath(value) for value in several)


def _paths(values: Several) -> list[Path]:
    return [Path(os.path.abspath(os.path.expanduser(text))) for text in _texts(values)]
