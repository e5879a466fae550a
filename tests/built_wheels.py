"""Wheels that `--from debian` builds, each installed once in the cache. The first takes hours."""

import functools
import tempfile
from pathlib import Path

import tfsmith
from tfsmith import cache, disk, releases
from tfsmith.toolchain import pythons, tensorflows

RELEASE, PYTHON = "2.14.1", "3.11"
NATIVE = {"cpu": "native", "enable": "mkl"}
# What TensorFlow's own tests import.
FOR_TESTS = ["dill", "portpicker", "psutil", "scipy<1.12", "tblib"]


def build(folder, **options):
    return tfsmith.run_build(RELEASE, folder, origin="debian", python=PYTHON, **options)


def installed(wheel):
    """Return the interpreter of an environment with that wheel."""

    def make(folder):
        python = pythons.create(pythons.resolve(PYTHON), folder)
        pythons.install(python, [wheel, *FOR_TESTS])

    return cache.obtain("venv", f"built-{disk.digest(wheel)[:12]}", make) / "bin/python"


@functools.cache
def native():
    """Return the interpreter of the wheel for this processor, and the wheel's size."""
    with tempfile.TemporaryDirectory() as folder:
        (wheel,) = build(Path(folder), **NATIVE).files
        return installed(wheel), wheel.stat().st_size


def stock():
    """Return the interpreter of PyPI's wheel, in an environment like ours."""
    release = releases.resolve(RELEASE)
    requirements = [*tensorflows.requirements(release), *FOR_TESTS]
    return pythons.environment(pythons.resolve(PYTHON), requirements).path
