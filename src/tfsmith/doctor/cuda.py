"""Finds the CUDA that a TensorFlow is built with, and checks the GPUs and their driver."""

import re
from collections.abc import Sequence

import msgspec

from tfsmith import releases
from tfsmith.doctor.report import Findings, Host
from tfsmith.installs import Installation
from tfsmith.problems import diagnose
from tfsmith.releases import Recipe
from tfsmith.versions import major, minor, version_key

# The oldest driver for each CUDA, from NVIDIA's compatibility tables. From 11 on, one serves a
# whole major version.
_DRIVERS = {
    "13": 580,
    "12": 525,
    "11": 450,
    "10.2": 440,
    "10.1": 418,
    "10.0": 410,
    "9": 384,
    "8": 375,
}


class Built(msgspec.Struct, frozen=True):
    """The CUDA that a TensorFlow is built with. `capabilities` are such as sm_70, if known."""

    release: str
    cuda: str
    cudnn: str
    capabilities: tuple[str, ...] = ()


def built_with(installation: Installation, recipe: Recipe | None) -> Built | None:
    """Return an installation's CUDA, or None for a build without it."""
    cuda = installation.cuda_version
    cudnn = installation.cudnn_version
    is_stated = re.match(r"\d+\.\d", cuda or "")  # not in an old wheel, nor as Windows' `64_112`
    if recipe and not is_stated:
        cuda = recipe.cuda.value
        cudnn = recipe.cudnn.value
    if not (installation.cuda and cuda and cudnn):
        return None
    return Built(installation.version, cuda, cudnn, installation.cuda_capabilities)


def hardware(built: Built, host: Host) -> Findings:
    """Return what the GPUs or their driver lack for that CUDA."""
    if not host.gpus:
        return Findings(wants=(diagnose("gpu-not-found"),))
    found = _driver(built, host.gpus[0].driver)
    verdicts = [_suits(built, gpu.name, gpu.capability) for gpu in host.gpus if gpu.capability]
    # TensorFlow passes over a GPU that it cannot use, so one that it can is enough.
    one_is_usable = any(not verdict.faults for verdict in verdicts)
    for verdict in verdicts:
        if one_is_usable:
            found += Findings(warnings=verdict.faults + verdict.warnings)
        else:
            found += verdict
    return found


def _driver(built: Built, driver: str) -> Findings:
    needed = _DRIVERS.get(minor(built.cuda)) or _DRIVERS.get(major(built.cuda), 0)
    if version_key(driver) >= (needed,):
        return Findings()
    too_old = diagnose("gpu-driver-too-old", driver=driver, cuda=built.cuda, needed=needed)
    return Findings(faults=(too_old,))


def _suits(built: Built, name: str, capability: str) -> Findings:
    own = version_key(capability)
    if built.capabilities:
        problem = _problem_with_kernels(own, built.capabilities)
    else:
        problem = _problem_with_toolkit(own, built.cuda)
    if not problem:
        return Findings()

    built_for = " ".join(built.capabilities) or f"CUDA {built.cuda}"
    evidence = [f"built for  {built_for}"]
    found = diagnose(problem, evidence, gpu=name, capability=capability, release=built.release)
    if problem == "gpu-newer-than-build":  # it runs, once the driver has compiled the kernels
        return Findings(warnings=(found,))
    return Findings(faults=(found,))


def _problem_with_kernels(own: tuple[int, ...], capabilities: Sequence[str]) -> str | None:
    """Return the id of what keeps a GPU from a build with these capabilities, if anything does."""
    not_newer = [one for one in capabilities if _number(one) <= own]
    if not not_newer:
        return "gpu-too-old"
    # Machine code runs within its major version. PTX is compiled by the driver for any later GPU.
    if any(_number(one)[0] == own[0] for one in not_newer):
        return None
    if any(one.startswith("compute") for one in not_newer):
        return "gpu-newer-than-build"
    return "gpu-not-in-build"


def _problem_with_toolkit(own: tuple[int, ...], cuda: str) -> str | None:
    """Judge a GPU by the range that a CUDA supports, for a build that names no capabilities."""
    limits = releases.cuda_toolkit(cuda)
    if own < version_key(limits.min_capability):
        return "gpu-too-old"
    if own[0] > version_key(limits.max_capability)[0]:
        return "gpu-newer-than-build"
    return None


def _number(capability: str) -> tuple[int, int]:
    """Return (7, 5) for `sm_75` or `compute_75`."""
    return divmod(version_key(capability)[0], 10)
