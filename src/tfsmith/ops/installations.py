"""Finds the TensorFlow installations for a command that takes several releases."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tfsmith import installs
from tfsmith import releases as known
from tfsmith.installs import Installation
from tfsmith.toolchain import tensorflows


def split(*lists: str) -> tuple[str, ...]:
    """Return the items of texts such as "2.18.1, 2.22"."""
    return tuple(item for text in lists for item in re.findall(r"[^,\s]+", text))


def named(pythons: Sequence[str], releases: Sequence[str]) -> list[Installation]:
    """Return the installation in each interpreter, then each release, provisioned if needed.

    Raises TfsmithError. A misspelt release is reported before anything is downloaded.
    """
    versions = []
    for text in releases:
        names = split(text) or (text,)  # an empty text is kept, to be refused
        versions += [known.resolve(name).version for name in names]
    found = []
    for python in pythons:
        interpreter = tensorflows.choose(python, None).path
        found.append(installs.find(interpreter, afresh=True))
    found += [tensorflows.installation(None, version) for version in versions]
    return list(dict.fromkeys(found))


def active() -> Path:
    """Return the interpreter to use when none is named."""
    return tensorflows.choose(os.environ.get("TFSMITH_PYTHON"), None).path


def inside(python: Path) -> Installation | None:
    """Return an interpreter's TensorFlow, if it has one. Raises TfsmithError for a damaged one."""
    if not installs.distributions(python):
        return None
    return installs.find(python)


def default(releases: Sequence[str]) -> list[Installation]:
    """Return the active environment's TensorFlow or, if it has none, those of `releases`."""
    python = active()
    if releases and not inside(python):
        return named((), releases)
    return [installs.find(python)]
