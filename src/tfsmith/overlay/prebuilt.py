"""What a library that is already built needs, to be linked into the server."""

import re
from pathlib import Path

from tfsmith.binaries import elf
from tfsmith.models import search
from tfsmith.ops.support import PORTABLE_MARK
from tfsmith.problems import Diagnosis, TfsmithError, diagnose

_LIBRARY = re.compile(r"\.(so(\.\d+)*|a|lo|o)$", re.IGNORECASE)
_ARCHIVE = b"!<arch>\n"
_ABI = re.compile(r"^(?:build|common)\s[^#\n]*-D_GLIBCXX_USE_CXX11_ABI=([01])", re.MULTILINE)
_TENSORFLOW = ("libtensorflow_framework", "libtensorflow_cc")


def is_library(file: Path) -> bool:
    """Return whether a file is named as a shared library, an archive or an object."""
    return bool(_LIBRARY.search(file.name))


def linked_name(library: Path) -> str:
    """Return the name that the library's copy must have."""
    if _is_archive(library):
        return "libops.lo"  # Bazel links all of a .lo, but of a .a only what is called
    if library.suffix.lower() == ".o":
        return "ops.o"
    # The binary asks the loader for the soname, whatever the file was called.
    soname = elf.read(library).soname
    return Path(soname).name if soname else re.sub(r"[^\w.]", "_", library.name, flags=re.ASCII)


def warnings(library: Path, checkout: Path) -> list[Diagnosis]:
    """Return why a library may not fit the server. Raises TfsmithError if it cannot."""
    evidence = []
    if not _is_archive(library):
        read = elf.read(library)
        if read.shared and search.mentions(library, [PORTABLE_MARK.encode()]):
            raise TfsmithError.of("overlay-portable-binary", library=library)
        for needed in read.needed:
            if needed.startswith(_TENSORFLOW):
                evidence.append(f"it needs {needed}, but the stock server has TensorFlow built in")
    settings = checkout / ".bazelrc"
    stated = _ABI.findall(settings.read_text(errors="replace")) if settings.is_file() else []
    if stated and stated[-1] == "0" and search.mentions(library, [b"St7__cxx11"]):
        evidence.append("it uses the new std::string ABI, but .bazelrc asks for the old one")
    return [diagnose("overlay-prebuilt-must-match", evidence, library=library)]


def _is_archive(library: Path) -> bool:
    with library.open("rb") as file:
        return file.read(len(_ARCHIVE)) == _ARCHIVE
