"""Chooses an image's Python, and the packages that pip installs into it."""

import re
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from tfsmith import models
from tfsmith.host import pythons
from tfsmith.installs import Installation, records
from tfsmith.models.check import verdict
from tfsmith.models.libraries import op_libraries
from tfsmith.problems import TfsmithError
from tfsmith.serving import stores
from tfsmith.serving.options import Options
from tfsmith.serving.supervisor import versions
from tfsmith.versions import Range

_TFSMITH_PYTHONS = Range(low="3.10")


def python(install: Installation) -> str:
    """Return the Python's minor version: TensorFlow's own if tfsmith runs on it, or else this one.

    TensorFlow's own is the one for which its release is known to have a wheel.
    """
    if install.python:
        found = pythons.describe(install.python)
        if found and found.minor in _TFSMITH_PYTHONS:
            return found.minor
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def tensorflow(install: Installation) -> str:
    """Return the requirement for that TensorFlow. Raises TfsmithError if PyPI cannot have it."""
    if install.local_version:
        reason = f"TensorFlow {install.distribution_version} was built here, so pip cannot get it"
        fix = "give --runtime a library from `tfsmith sdk` or `build --target clib`, or use --tf"
        raise TfsmithError.of("dockerfile-impossible", fix=fix, reason=reason)
    return f"{install.distribution}=={install.version}"


def extras(options: Options, typed: Mapping[str, Any]) -> list[str]:
    """Return the extras of tfsmith that the server and its object stores need."""
    texts = [str(source.path) for source in options.sources]
    texts += map(str, typed.values())
    texts += options.reload_roots
    for_stores = {stores.extra_for(text) for text in texts if re.match(r"(s3|gs)://", text)}
    return ["serve", *sorted(for_stores)]


def op_packages(options: Options, install: Installation) -> list[str]:
    """Return the installed packages whose op libraries the models need, as requirements.

    The models are checked, as for a start. Raises TfsmithError.
    """
    folders = _served_folders(options)
    if not folders:
        return []
    for folder in folders:
        models.require_saved_model(folder)
    report = verdict.check(folders, install, options.ops, tags=options.runtime.tags)
    if report.diagnoses:
        raise TfsmithError(*report.diagnoses)
    given = op_libraries.resolve(options.ops, install)
    installed = set(report.libraries) - {*given.named, *given.found}
    return sorted({_requirement_for(library) for library in installed})


def _served_folders(options: Options) -> list[Path]:
    served: list[Path] = []
    for source in options.sources:
        if not isinstance(source.path, Path):
            continue
        folders = list(versions.folders(source).values())
        if not source.specific:
            folders = folders[: source.latest]
        served += folders
    return served


def _requirement_for(library: Path) -> str:
    for folder in library.parents:
        for name, package in records.packages_in([folder]).items():
            distribution = metadata.PathDistribution(package.record)
            owns = str(library.relative_to(folder)) in map(str, distribution.files or ())
            if owns and not distribution.read_text("direct_url.json"):
                return f"{name}=={package.version}"
    reason = f"the model needs {library}, which is not from a package that pip can download"
    raise TfsmithError.of("dockerfile-impossible", fix="give its wheel with --ops", reason=reason)
