"""Reads a Python environment: its packages, and what its TensorFlow requires of them."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from tfsmith import installs
from tfsmith.host import pythons
from tfsmith.host.pythons import Python
from tfsmith.installs import Distribution, Installation
from tfsmith.installs.records import Package, packages_in
from tfsmith.problems import Diagnosis, TfsmithError


class Environment(msgspec.Struct, frozen=True):
    """An interpreter and what it would import. Without an installation, `problems` says why."""

    python: Python
    packages: dict[str, Package]
    distributions: tuple[Distribution, ...]
    installation: Installation | None
    problems: tuple[Diagnosis, ...] = ()

    def version(self, name: str) -> str | None:
        """Return an installed package's version."""
        if name not in self.packages:
            return None
        return self.packages[name].version

    def requirements(self, extra: str = "") -> list[Requirement]:
        """Return what the installed TensorFlow requires here; with `extra`, only what it adds."""
        if not self.installation:
            return []
        return requires(self.packages.get(self.installation.distribution), self.python, extra)

    def pip(self, *arguments: str) -> str:
        """Return a pip command for this environment."""
        return pythons.pip(self.python.path, *arguments)


def read(interpreter: Path) -> Environment:
    """Return an interpreter's environment. Raises TfsmithError if it does not run."""
    python = pythons.describe(interpreter)
    if not python:
        raise TfsmithError.of("python-broken", python=interpreter)
    packages = packages_in(installs.search_path(interpreter))
    distributions = installs.distributions(interpreter)
    try:
        return Environment(python, packages, distributions, installs.find(interpreter))
    except TfsmithError as error:
        return Environment(python, packages, distributions, None, error.diagnoses)


def requires(package: Package | None, python: Python, extra: str = "") -> list[Requirement]:
    """Return a package's requirements on this machine; with `extra`, only those it adds."""
    if not package:
        return []
    found = [one for one in _declared(package) if _applies(one, python, extra)]
    if extra:
        return [one for one in found if not _applies(one, python, extra="")]
    return found


def _applies(requirement: Requirement, python: Python, extra: str) -> bool:
    if not requirement.marker:
        return True
    facts = {"python_version": python.minor, "python_full_version": python.version, "extra": extra}
    return requirement.marker.evaluate(facts)


def _declared(package: Package) -> Iterator[Requirement]:
    file = package.record / "METADATA"
    if not file.is_file():
        return
    text = file.read_text(encoding="utf-8", errors="replace")
    for line in re.findall(r"^Requires-Dist: (.+)$", text, re.M):
        try:
            yield Requirement(line)
        except InvalidRequirement:  # old wheels predate the strict grammar
            continue
