"""Which kind of op an installation can take, and how a library shows its kind."""

import os
import re
from pathlib import Path

from tfsmith.installs import Installation
from tfsmith.problems import Diagnosis, diagnose

OWN_INCLUDE = Path(__file__).with_name("include")
SUFFIXES = {"linux": ".so", "macos": ".so", "windows": ".dll"}
STAMP = "tfsmith_built_for_"
"""The start of a symbol that names the release which a library was built for."""
PORTABLE_MARK = "tfsmith_ops_v1"
PORTABLE_SINCE = (2, 5)


def is_shared_library(name: str) -> bool:
    """Return whether a file's name is that of a shared library, on any system."""
    return bool(re.search(r"\.(so(\.\d+)*|dylib|dll|pyd)$", name, re.IGNORECASE))


def refusal(installation: Installation, *, portable: bool) -> Diagnosis | None:
    """Return why this installation cannot take such an op, if it cannot."""
    release = installation.version
    if portable:
        if installation.release < PORTABLE_SINCE:
            return diagnose("portable-op-unsupported", release=release)
        return None
    if installation.system == "windows" and not _has_import_library(installation):
        return diagnose("classic-op-unsupported", release=release)
    return lost_headers(installation)


def lost_headers(installation: Installation) -> Diagnosis | None:
    """Return the fault of an installation that lacks the headers of a classic op."""
    header = "tensorflow/core/framework/op_kernel.h"
    if any((folder / header).is_file() for folder in installation.includes):
        return None
    return diagnose("tensorflow-damaged", folder=installation.package, reason="it has no headers")


def may_precompile() -> bool:
    """Return TFSMITH_PRECOMPILE, which is on by default except in CI, where nobody edits."""
    chosen = os.environ.get("TFSMITH_PRECOMPILE")
    if chosen:
        return chosen.lower() not in ("0", "false", "no", "off")
    return not os.environ.get("CI")


def _has_import_library(installation: Installation) -> bool:
    pywrap = installation.pywrap
    if not pywrap or pywrap.suffix != ".pyd":
        return False
    return pywrap.with_suffix(".lib").is_file()
