"""Says whether a library will load in an installation, without loading it, and if not, why."""

import sys
from pathlib import Path

from tfsmith.binaries import elf, formats
from tfsmith.binaries.loader import Process
from tfsmith.installs import Installation
from tfsmith.ops import support
from tfsmith.ops.check import causes
from tfsmith.problems import Diagnosis, TfsmithError, diagnose

_OTHER_SYSTEMS: dict[str | None, str] = {"windows": "Windows", "macos": "macOS"}


def require(library: Path) -> None:
    """Raise TfsmithError unless the file is a library, for any system. It needs no TensorFlow."""
    if formats.system_of(library) not in _OTHER_SYSTEMS:
        elf.read(library)


def check(library: Path, installation: Installation) -> tuple[Diagnosis, ...]:
    """Return why `tf.load_op_library` would fail, most likely cause first; nothing if it would not.

    Raises TfsmithError if the file is not a library, or the installation is not for Linux.
    """
    if installation.system != "linux":
        raise TfsmithError.of("check-needs-linux", system=installation.system)
    if system := _OTHER_SYSTEMS.get(formats.system_of(library)):
        return (diagnose("wrong-architecture", library=library.name, built=system, wanted="Linux"),)
    binary = elf.read(library)
    runtime = _runtime(installation)
    if binary.machine != runtime[0].machine:
        facts = {"built": binary.machine, "wanted": runtime[0].machine}
        return (diagnose("wrong-architecture", library=library.name, **facts),)
    if not binary.shared:
        reason = "it is a program or an object file, not a shared library"
        raise TfsmithError.of("not-a-library", library=library, reason=reason)
    if binary.defines(support.PORTABLE_MARK):
        refusal = support.refusal(installation, portable=True)
        if refusal:
            return (refusal,)
    return _loading_faults(library, binary, installation, runtime)


def cautions(library: Path, installation: Installation) -> tuple[Diagnosis, ...]:
    """Return what may still go wrong with a library that loads."""
    built_for = causes.stamp(elf.read(library))
    if not built_for or built_for == "portable":
        return ()
    same_minor_release = f"{built_for}.".startswith(f"{installation.minor}.")
    if same_minor_release:
        return ()
    facts = {"library": library.name, "release": installation.version, "built_for": built_for}
    return (diagnose("loads-by-chance", fix=causes.rebuild(installation), **facts),)


def further_library(library: Path, installation: Installation) -> Path | None:
    """Return the part of TensorFlow beyond the framework that this library must link, if any."""
    framework, *other_parts = _runtime(installation)
    lacking = []
    for wanted in elf.read(library).imports:
        if not (wanted.weak or wanted.version or framework.defines(wanted.name)):
            lacking.append(wanted.name)
    for part in other_parts:
        if any(map(part.defines, lacking)):
            return part.path
    return None


def _loading_faults(
    library: Path, binary: elf.Elf, installation: Installation, runtime: list[elf.Elf]
) -> tuple[Diagnosis, ...]:
    """Return what the loader would find in a Python that has imported TensorFlow."""
    process = Process(Path(installation.python or sys.executable).resolve(), binary.machine)
    for part in runtime:
        process.open(part)
    sanitizer = next((name for name in binary.needed if name.startswith("libasan.")), None)
    # This is asked first, because looking for faults loads the library's own dependencies.
    not_preloaded = sanitizer and sanitizer not in process.loaded
    found = causes.of(process.faults(binary), binary, installation, runtime)
    if not_preloaded:
        found.append(diagnose("sanitizer-not-preloaded", library=library.name, runtime=sanitizer))
    return tuple(found)


def _runtime(installation: Installation) -> list[elf.Elf]:
    """Return the libraries that importing TensorFlow loads, the framework first."""
    parts = (installation.framework, installation.cc, installation.pywrap)
    return [elf.read(part) for part in parts if part]
