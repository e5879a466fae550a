"""What each job needs of the machine and of the installed TensorFlow."""

import sys
from pathlib import Path

from packaging.utils import canonicalize_name

from tfsmith import process, releases
from tfsmith.doctor import cuda, cuda_libraries, environment, loading, packages
from tfsmith.doctor.environment import Environment
from tfsmith.doctor.report import Findings, Host
from tfsmith.host import pythons
from tfsmith.host.pythons import Python
from tfsmith.installs import Installation
from tfsmith.installs.records import Package
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.releases import Recipe, resolver


def recipe_of(version: str, system: releases.System) -> Recipe | None:
    """Return how a release, even a nightly, is built; None if the table cannot say."""
    try:
        return releases.recipe(resolver.named(version), system)
    except TfsmithError:
        return None


def native(found: Environment, loaded: process.Finished | None, host: Host) -> Findings:
    """Return what stops TensorFlow's libraries from running, with or without its Python."""
    if found.installation:
        return loading.check(found.installation, loaded, host)
    if any(problem.id != "tensorflow-not-installed" for problem in found.problems):
        return Findings(found.problems)
    if found.distributions:
        # Uninstalling one of two distributions leaves the other's record, but not its files.
        first = found.distributions[0]
        reason = f"{first.name} {first.version} is recorded as installed, but its files are gone"
        wanted = packages.source_of(first.name, first.version)
        fix = found.pip("install", "--force-reinstall", "--no-deps", wanted)
        folder = first.site_packages / "tensorflow"
        return Findings((diagnose("tensorflow-damaged", (), fix, folder=folder, reason=reason),))
    fix = found.pip("install", "tensorflow")
    absent = diagnose("tensorflow-not-installed", (), fix, python=found.python.path)
    return Findings(wants=(absent,))


def imports(found: Environment) -> Findings:
    """Return what stops `import tensorflow`, beyond its libraries."""
    if not found.installation:
        return Findings()
    return packages.check(found, found.installation)


def gpu(found: Environment, host: Host) -> Findings:
    """Return what stops the installed TensorFlow from using a GPU."""
    installation = found.installation
    if not installation:
        return Findings()
    built = cuda.built_with(installation, recipe_of(installation.version, installation.system))
    if built:
        return cuda_libraries.check(built, found, host) + cuda.hardware(built, host)
    if not host.gpus:
        return Findings(wants=(diagnose("gpu-not-found"),))
    without_cuda = diagnose(
        "tensorflow-without-cuda",
        fix=_how_to_get_cuda(found, installation, host),
        distribution=installation.distribution,
        release=installation.version,
    )
    return Findings(wants=(without_cuda,))


def _how_to_get_cuda(found: Environment, installation: Installation, host: Host) -> str:
    if host.system == "windows" and installation.release > (2, 10):
        return "use WSL2: on native Windows, 2.10 is the last release with CUDA"
    if installation.release < (2, 1):
        name = "tensorflow-gpu"
    elif installation.release < (2, 14):
        name = "tensorflow"
    else:
        name = "tensorflow[and-cuda]"
    remove = found.pip("uninstall", installation.distribution)
    install = found.pip("install", f"{name}=={installation.version}")
    return f"{remove} && {install}"


def c_library(installation: Installation | None, command: str) -> Findings:
    """Return a want if the wheel keeps the C API inside its Python extension."""
    if not installation or installation.cc:
        return Findings()
    fix = f"tfsmith {command} --tf latest"
    want = diagnose("wheel-without-c-library", fix=fix, release=installation.version)
    return Findings(wants=(want,))


def server(own: dict[str, Package]) -> Findings:
    """Return a want if tfsmith's own environment lacks the packages of its `serve` extra."""
    python = Python(Path(sys.executable), "{}.{}.{}".format(*sys.version_info))
    wanted = environment.requires(own.get("tfsmith"), python, "serve")
    missing = [one.name for one in wanted if canonicalize_name(one.name) not in own]
    if not missing:
        return Findings()
    fix = pythons.pip(python.path, "install", "tfsmith[serve]")
    evidence = [f"tfsmith serve needs {', '.join(missing)}"]
    return Findings(wants=(diagnose("python-package-missing", evidence, fix, package=missing[0]),))


def wheel(recipe: Recipe, host: Host, python: Python | None, *, named: bool) -> Findings:
    """Return what would stop PyPI's wheel of a release from being installed and run here.

    An unfit `python` is a fault only if the user `named` it.
    """
    release = recipe.release.version
    accepted = recipe.pypi_python.value
    if not accepted:
        return Findings(wants=(diagnose("release-not-on-pypi", release=release),))
    found = loading.official_wheel(release, host)
    if python and python.minor not in accepted:
        fix = f"conda create -n tf -c conda-forge python={accepted.high} pip"
        facts = {"release": release, "python": python.minor, "accepted": accepted}
        unfit = (diagnose("python-unsupported", (), fix, **facts),)
        if named:
            found += Findings(faults=unfit)
        else:
            found += Findings(wants=unfit)
    if host.gpus and recipe.cuda.value and recipe.cudnn.value:
        on_gpu = cuda.hardware(cuda.Built(release, recipe.cuda.value, recipe.cudnn.value), host)
        note = f"for the GPU it needs CUDA {recipe.cuda.value} and cuDNN {recipe.cudnn.value}"
        found += Findings(warnings=on_gpu.faults + on_gpu.warnings, notes=(note,))
    return found
