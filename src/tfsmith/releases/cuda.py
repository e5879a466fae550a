"""Which GPUs and host compilers each CUDA toolkit supports."""

from __future__ import annotations

import msgspec

from tfsmith.problems import TfsmithError
from tfsmith.releases import table
from tfsmith.releases.facts import Release


class CudaToolkit(msgspec.Struct, frozen=True):
    """The compute capabilities that nvcc compiles for, and the newest host compilers it takes."""

    min_capability: str
    max_capability: str
    max_gcc: str
    max_clang: str
    source: str


def cuda_toolkit(version: str) -> CudaToolkit:
    """Return the limits of that CUDA; one newer than the table gets the newest row's.

    Raises unknown-cuda for one older than 8.0.
    """
    rows = table.rows(table.load("tools")["cuda"], version)
    if not rows:
        raise TfsmithError.of("unknown-cuda", version=version)
    return CudaToolkit(*rows[-1])


def downloadable_cudas(release: Release) -> dict[str, tuple[str, str]]:
    """Return the whole versions of CUDA and cuDNN, for each CUDA that Bazel can download."""
    return _choices("hermetic_cuda", release)


def provisionable_cudas(release: Release) -> dict[str, tuple[str, str]]:
    """Return the versions of CUDA and cuDNN, for each CUDA that can come from conda-forge."""
    return _choices("provisioned_cuda", release)


def cuda_images(version: str) -> dict[str, str]:
    """Return NVIDIA's Docker image with that CUDA and cuDNN, for each distribution that has one."""
    images: dict[str, str] = {}
    for tag, distros in table.rows(table.load("tools")["cuda_images"], version):
        images |= {distro: f"nvidia/cuda:{tag}-devel-{distro}" for distro in distros}
    return images


def cuda_max_msvc(version: str) -> str:
    """Return the year of the newest Visual Studio that this CUDA's nvcc takes."""
    return str(table.rows(table.load("tools")["cuda_msvc"], version)[-1])


def _choices(name: str, release: Release) -> dict[str, tuple[str, str]]:
    choices: dict[str, tuple[str, str]] = {}
    for row in table.rows(table.load("tools")[name], release.version):
        choices |= {minor: (cuda, cudnn) for minor, (cuda, cudnn) in row.items()}
    return choices
