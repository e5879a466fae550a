"""NVIDIA GPUs, and the CUDA toolkits on this machine."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import msgspec

from tfsmith import process
from tfsmith.problems import TfsmithError
from tfsmith.versions import version_key

PROBE_SECONDS = 10
_FIELDS = "name,memory.total,driver_version"
_ROW = re.compile(r"^(.+?), (\d+|\[[^]]*\]), (\d+\.[\d.]+)(?:, (?:(\d+\.\d+)|\[.*\]))?\s*$", re.M)
_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_TOOLKIT_PATH", "TF_CUDA_PATHS", "CONDA_PREFIX")
_INCLUDES = ("include", "include/*-linux-gnu", "targets/*/include")


class Gpu(msgspec.Struct, frozen=True):
    """One GPU. `memory` is in bytes, 0 if it is shared. An old driver gives no `capability`."""

    name: str
    capability: str | None
    memory: int
    driver: str


class Toolkit(msgspec.Struct, frozen=True):
    """A CUDA toolkit, such as 12.3, and the cuDNN whose header is in it or in the system."""

    version: str
    root: Path
    cudnn: str | None


def gpus() -> tuple[Gpu, ...]:
    """Return the GPUs that nvidia-smi lists; none if it is missing, fails or hangs."""
    program = shutil.which("nvidia-smi") or shutil.which("/usr/lib/wsl/lib/nvidia-smi")
    if not program:
        return ()
    # An old driver refuses the whole query for the one field that it does not know.
    for fields in (f"{_FIELDS},compute_cap", _FIELDS):
        argv = [program, f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
        try:
            finished = process.run(argv, timeout=PROBE_SECONDS)
        except TfsmithError:
            break
        if rows := _ROW.findall(finished.output):
            return tuple(_gpu(*row) for row in rows)
    return ()


def cuda_toolkits() -> tuple[Toolkit, ...]:
    """Return the toolkits that have nvcc: those the environment names first. Nothing is run."""
    found: dict[Path, Toolkit] = {}
    for root in _roots():
        has_nvcc = os.path.isfile(root / "bin/nvcc") or os.path.isfile(root / "bin/nvcc.exe")
        if not has_nvcc:
            continue
        if version := _cuda_version(root):
            found.setdefault(root.resolve(), Toolkit(version, root, _cudnn(root)))
    return tuple(found.values())


def _gpu(name: str, mebibytes: str, driver: str, capability: str) -> Gpu:
    memory = int(mebibytes) << 20 if mebibytes.isdigit() else 0
    return Gpu(name, capability or None, memory, driver)


def _roots() -> Iterator[Path]:
    yield from _folders_named_by(*_VARIABLES)
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parent.parent
    yield Path("/usr/local/cuda")
    yield Path("/opt/cuda")
    windows = Path(os.environ.get("PROGRAMFILES", "/"), "NVIDIA GPU Computing Toolkit/CUDA")
    versioned = [*Path("/usr/local").glob("cuda-*"), *windows.glob("v*")]
    yield from sorted(versioned, key=_newest_first)
    yield Path("/usr")


def _newest_first(folder: Path) -> list[int]:
    """A sort key by which cuda-12, the link to the chosen release, comes before cuda-12.8."""
    return [-number for number in version_key(folder.name)]


def _folders_named_by(*variables: str) -> Iterator[Path]:
    for variable in variables:
        for folder in os.environ.get(variable, "").split(","):
            if folder:
                yield Path(folder)


def _cuda_version(root: Path) -> str | None:
    numbers = _defines([root], ["cuda.h", "cuda_runtime_api.h"], "CUDA(?:RT)?_VERSION")
    if not numbers:
        return None
    major, rest = divmod(int(numbers[0]), 1000)  # 12030 is 12.3
    return f"{major}.{rest // 10}"


def _cudnn(root: Path) -> str | None:
    roots = [*_folders_named_by("CUDNN_INSTALL_PATH", "TF_CUDA_PATHS"), root, Path("/usr")]
    # The version moved to a header of its own in cuDNN 8.
    headers = ["cudnn_version.h", "cudnn_version_v*.h", "cudnn.h"]
    return ".".join(_defines(roots, headers, "CUDNN_(?:MAJOR|MINOR|PATCHLEVEL)")) or None


def _defines(roots: Iterable[Path], headers: list[str], names: str) -> list[str]:
    """Return the numbers of the macros `names` in the first header that defines any."""
    for root, header, include in product(roots, headers, _INCLUDES):
        for file in root.glob(f"{include}/{header}"):
            if not os.access(file, os.R_OK):
                continue
            text = file.read_text(errors="replace")
            if values := re.findall(rf"#define\s+{names}\s+(\d+)", text):
                return values
    return []
