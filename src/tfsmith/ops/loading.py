"""`tfsmith.load`: builds an op for the caller's own TensorFlow, and loads it."""

import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from functools import cache as once
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from tfsmith import cache, installs, progress
from tfsmith.calls import public_call
from tfsmith.ops import arguments, support
from tfsmith.ops import project as projects
from tfsmith.ops.arguments import Several, Texts
from tfsmith.ops.build import builder, fingerprint
from tfsmith.ops.build.options import Built
from tfsmith.problems import Diagnosis, TfsmithError


class _Library(msgspec.Struct, frozen=True):
    """A library to load. `origin` is its sources, or its own file if it was given as built."""

    file: Path
    digest: str
    origin: tuple[Path, ...]
    ops: tuple[str, ...]
    portable: bool


# TensorFlow's registry of ops belongs to the whole process, so these records do too.
_loaded: dict[str, tuple[_Library, ModuleType]] = {}
_merged: dict[tuple[str, ...], ModuleType] = {}
_loading = threading.Lock()


def load(
    sources: Several,
    *,
    includes: Several = (),
    defines: Texts = (),
    flags: Texts = (),
    cuda_flags: Texts = (),
    libraries: Several = (),
    library_dirs: Several = (),
    cuda_archs: Texts = (),
    debug: bool = False,
    port: bool = True,
    reporter: progress.Reporter | None = None,
) -> ModuleType:
    """Return the op module of source files, a folder, a project file, or libraries already built.

    Sources are compiled if they have changed, and the keywords add to the project's settings. The
    same code gives the same module. Raises TfsmithError if it does not build or load, if one of
    its ops is already registered, or if this process holds an earlier version of it.
    """
    with public_call(reporter):
        files = arguments.paths(sources)
        if files and all(map(_is_library, files)):
            return _module([_given(file) for file in files])
        found = arguments.read_projects(
            files,
            includes=includes,
            defines=defines,
            flags=flags,
            cuda_flags=cuda_flags,
            libraries=libraries,
            library_dirs=library_dirs,
        )
        options = builder.Options(
            debug=debug,
            cuda_archs=arguments.texts(cuda_archs),
            port=port,
            precompile=support.may_precompile(),
        )
        builds = [(project, _build(project, options)) for project in found]
        projects.require_distinct_ops({project.name: built.ops for project, built in builds})
        for _, built in builds:
            _tell_caller(built)
        return _module([_compiled(built, project.sources) for project, built in builds])


def load_inline(code: str, *, cuda_code: str | None = None, **settings: Any) -> ModuleType:
    """Return the op module of C++ code, and of `cuda_code` if given. The rest is as in `load`."""
    files = {"inline.cc": code}
    if cuda_code:
        files["inline.cu"] = cuda_code

    def write(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")

    with public_call(settings.get("reporter")):
        folder = cache.obtain("inline", cache.key(files), write)
    return load([folder / name for name in files], **settings)


def import_tensorflow() -> Any:
    """Return the caller's own `tensorflow` module. Raises TfsmithError if there is none."""
    try:
        import tensorflow
    except ModuleNotFoundError as error:
        if error.name != "tensorflow":
            raise
        from tfsmith.host import pythons

        fix = pythons.pip(Path(sys.executable), "install", "tensorflow")
        raise TfsmithError.of("tensorflow-not-installed", fix=fix, python=sys.executable) from None
    return tensorflow


def _is_library(file: Path) -> bool:
    return support.is_shared_library(file.name) and not file.is_dir()


def _build(project: projects.Project, options: builder.Options) -> Built:
    installation = _installation()
    recent = builder.peek(project, installation, options)
    return recent or builder.build(project, installation, options)


def _tell_caller(built: Built) -> None:
    for message in built.messages:
        warnings.warn(message, stacklevel=3)  # at the line that called `load`
    if built.ported and not built.cached:
        progress.note(built.porting_summary(_installation().version))


def _compiled(built: Built, sources: tuple[Path, ...]) -> _Library:
    is_sanitized = any("-fsanitize=" in word for one in built.invocations for word in one.arguments)
    if is_sanitized:
        _refuse_abort(built.library)
    digest = built.library.parent.name
    return _Library(built.library, digest, sources, built.ops, built.portable)


def _given(file: Path) -> _Library:
    """Describe a library that is already built."""
    from tfsmith.binaries import elf
    from tfsmith.ops.check import checker

    checker.require(file)
    digest = fingerprint.library_folder(file)
    if digest in _loaded:
        library, _ = _loaded[digest]
        return library
    _refuse_abort(file)
    ops = _probed_ops(file)
    is_elf = file.read_bytes()[:4] == b"\x7fELF"
    portable = is_elf and elf.read(file).defines(support.PORTABLE_MARK)
    return _Library(file, digest, (file.resolve(),), ops, bool(portable))


def _probed_ops(file: Path) -> tuple[str, ...]:
    """Return a library's ops as another process reads them, or none if they cannot be read."""
    from tfsmith.runtime import messages, probe

    if _is_open(file):
        return ()
    found = probe.libraries(_installation(), [file])[file]
    if not isinstance(found, probe.Failure):
        op_list = messages.message("tensorflow.OpList").FromString(found.ops)
        return tuple(op.name for op in op_list.op)
    if found.crashed:
        raise TfsmithError.of("op-load-failed", found.message.splitlines()[-10:], library=file.name)
    # Any other failure may be for want of a library that this process has, so loading decides.
    return ()


def _is_open(file: Path) -> bool:
    """Return whether this process has already loaded a file, by whatever means."""
    try:
        return hasattr(os, "RTLD_NOLOAD") and bool(ctypes.CDLL(str(file), os.RTLD_NOLOAD))
    except OSError:
        return False


def _module(libraries: Sequence[_Library]) -> ModuleType:
    """Load the libraries that are not yet loaded, and return one module with all their ops."""
    with _loading:
        new = {one.digest: one for one in libraries if one.digest not in _loaded}
        for library in new.values():
            _refuse_clashes(library)
        projects.require_distinct_ops({str(one.file): one.ops for one in new.values()})
        for library in new.values():
            _loaded[library.digest] = library, _open(library)
        return _module_of(tuple(dict.fromkeys(one.digest for one in libraries)))


def _module_of(digests: tuple[str, ...]) -> ModuleType:
    """Return the one module of some loaded libraries, which is the same on every call."""
    modules = [_loaded[digest][1] for digest in digests]
    if len(modules) == 1:
        return modules[0]
    if digests not in _merged:
        merged = ModuleType(modules[0].__name__)
        for module in modules:
            for name, value in vars(module).items():
                if not name.startswith("__"):
                    setattr(merged, name, value)
        _merged[digests] = merged
    return _merged[digests]


def _open(library: _Library) -> ModuleType:
    tf = import_tensorflow()
    try:
        module: ModuleType = tf.load_op_library(str(library.file))
    except tf.errors.OpError as error:
        if causes := _faults(library.file):
            raise TfsmithError(*causes) from None
        lines = error.message.splitlines()[-10:]
        raise TfsmithError.of("op-load-failed", lines, library=library.file.name) from None
    if library.portable:
        from tfsmith.ops.package import loader_script

        loader_script._refuse_untraceable(tf, module)  # type: ignore[no-untyped-call]
    return module


def _refuse_clashes(library: _Library) -> None:
    """Raise TfsmithError if this process has one of the library's ops, or an earlier version of it.

    TensorFlow's loader says nothing about a second op of one name, and keeps the first.
    """
    from tensorflow.python.framework import op_def_registry

    for earlier, _ in _loaded.values():
        if again := sorted(set(earlier.ops) & set(library.ops)):
            raise TfsmithError.of("restart-needed", what=f"op {again[0]}")
        # New ops from the same sources can load, but only from a path that the loader has not seen.
        can_load_beside = library.ops and earlier.file != library.file
        if earlier.origin == library.origin and not can_load_beside:
            raise TfsmithError.of("restart-needed", what=library.file.stem)
    for op in library.ops:
        if op_def_registry.get(op):
            evidence = ["TensorFlow itself, or a library that this process has loaded, has that op"]
            fix = "give the op another name, or restart Python and load only this library"
            raise TfsmithError.of("duplicate-registration", evidence, fix, op=op)


def _refuse_abort(library: Path) -> None:
    """Raise TfsmithError if a library needs AddressSanitizer, and that was not preloaded.

    Loading such a library would end the process.
    """
    found = _faults(library)
    if any(one.id == "sanitizer-not-preloaded" for one in found):
        raise TfsmithError(*found)


def _faults(library: Path) -> tuple[Diagnosis, ...]:
    """Return why a library would not load here. That can be told only on Linux."""
    if _installation().system != "linux":
        return ()
    from tfsmith.ops.check import checker

    return checker.check(library, _installation())


@once
def _installation() -> installs.Installation:
    file = getattr(import_tensorflow(), "__file__", None)
    python = Path(sys.executable)
    if file:
        return installs.read(Path(file).parent, python)
    return installs.find(python)
