"""Provisions a TensorFlow release from PyPI, for `--tf`."""

import platform
import sys

from tfsmith import installs, releases
from tfsmith.host import platforms
from tfsmith.host.pythons import Python
from tfsmith.problems import TfsmithError
from tfsmith.toolchain import pythons
from tfsmith.versions import version_key

# Each cap, and the first release that does not need it.
_CAPS = {"protobuf<3.21": (2, 10), "numpy<2": (2, 16)}


def caps(release: releases.Release) -> list[str]:
    """Return the upper bounds that a release's wheel needs but does not state."""
    return [cap for cap, until in _CAPS.items() if version_key(release.minor) < until]


def requirements(release: releases.Release) -> list[str]:
    """Return what to install for a release: its smallest wheel, and its caps."""
    on_x86_linux = sys.platform == "linux" and platform.machine() == "x86_64"
    has_cpu_wheel = on_x86_linux and version_key(release.minor) >= (2, 1)
    distribution = "tensorflow-cpu" if has_cpu_wheel else "tensorflow"
    return [f"{distribution}=={release.version}", *caps(release)]


def provision(version: str, python: str | None = None) -> Python:
    """Return the interpreter of a cached environment that holds that TensorFlow release.

    It is made from `python`, or else the active Python if the release accepts it, or else the
    newest that it does. Raises TfsmithError for an unknown release or a failed install.
    """
    release = releases.resolve(version)
    recipe = releases.recipe(release, platforms.current().system)
    accepted = recipe.pypi_python.value or recipe.python.value
    base = pythons.resolve(python)
    if base.minor not in accepted:
        if python:
            raise TfsmithError.of(
                "python-unsupported",
                fix=f"leave out --python, or use --python {accepted.high}",
                release=release.version,
                python=base.minor,
                accepted=accepted,
            )
        base = pythons.resolve(accepted.high)
    return pythons.environment(base, requirements(release))


def choose(python: str | None, tf: str | None) -> Python:
    """Return the interpreter that `--python` and `--tf` together mean."""
    if tf:
        return provision(tf, python)
    return pythons.resolve(python)


def installation(python: str | None, tf: str | None) -> installs.Installation:
    """Return the TensorFlow that `--python` and `--tf` together mean. Raises TfsmithError."""
    return installs.find(choose(python, tf).path)
