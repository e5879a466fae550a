"""Builds what goes into a package's `_ops`: a binary for each release, the loader and the stub."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from tfsmith import disk, progress
from tfsmith.host import platforms
from tfsmith.installs import Installation
from tfsmith.ops import package
from tfsmith.ops.build import Options, build
from tfsmith.ops.project import Project
from tfsmith.ops.support import PORTABLE_SINCE
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.releases import version_key
from tfsmith.wheels import definitions, stubs


class Binaries(msgspec.Struct, frozen=True):
    """Each release's library, where None stands for every release, and the ops that they define."""

    libraries: dict[str | None, Path]
    ops: tuple[str, ...]
    stub: str


def make(project: Project, installations: Sequence[Installation], options: Options) -> Binaries:
    """Return a binary for each installation, loaded once there, or one portable binary for all.

    A portable project needs no installation. Raises TfsmithError, naming the release that failed.
    """
    libraries: dict[str | None, Path] = {}
    defined: dict[str, definitions.Definition] = {}
    names: set[str] = set()
    ordered = sorted(installations, key=lambda one: version_key(one.version))
    for installation in ordered or (None,):
        with _naming(installation):
            built = build(project, installation or _bare_process(), options)
            for message in built.messages:
                progress.note(message)
            if installation:
                defined |= {op.name: op for op in definitions.loaded(built.library, installation)}
            release = installation.version if installation and not built.portable else None
            libraries[release] = built.library
            names.update(built.ops)
    if None in libraries:
        defined = {op.name: op for op in definitions.described(libraries[None])}
    return Binaries(
        libraries, tuple(sorted(names.union(defined))), stubs.render([*defined.values()])
    )


def write(binaries: Binaries, name: str, folder: Path) -> None:
    """Fill an `_ops` folder."""
    package.write_ops(folder, name, binaries.libraries, binaries.ops)
    disk.write(folder / "__init__.pyi", binaries.stub)
    disk.write(folder / "py.typed", "")


def _bare_process() -> Installation:
    """Return what a portable op is checked against when no TensorFlow is at hand.

    It takes no symbol from TensorFlow, so it must load into this interpreter alone.
    """
    python = Path(sys.executable)
    return Installation(
        version=".".join(map(str, PORTABLE_SINCE)),
        distribution="tensorflow",
        package=python.parent,
        site_packages=python.parent,
        system=platforms.current().system,
        includes=(),
        compile_flags=(),
        link_flags=(),
        cxx11_abi=True,
        cxx_standard=17,
        framework=python.resolve(),
        cc=None,
        pywrap=None,
        cuda=False,
    )


@contextmanager
def _naming(installation: Installation | None) -> Iterator[None]:
    if not installation:
        yield
        return
    try:
        with progress.step(f"Build for TensorFlow {installation.version}"):
            yield
    except TfsmithError as error:
        named = diagnose("wheel-release-failed", release=installation.version)
        raise TfsmithError(*error.diagnoses, named, log=error.log) from None
