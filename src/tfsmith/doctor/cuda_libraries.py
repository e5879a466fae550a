"""Checks that the CUDA libraries that a TensorFlow would load are those that it needs."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from tfsmith.binaries import loader
from tfsmith.doctor import packages
from tfsmith.doctor.cuda import Built
from tfsmith.doctor.environment import Environment
from tfsmith.doctor.report import Findings, Host
from tfsmith.problems import Diagnosis, diagnose
from tfsmith.versions import version_key


def check(built: Built, environment: Environment, host: Host) -> Findings:
    """Return the CUDA libraries that do not match, and, if there is a GPU, those missing.

    Without a GPU only the environment's own count, since the system's would never be loaded.
    """
    files = list(_own_files(environment))
    if host.gpus:
        files += _system_files(host)
    install = _install_command(built, environment)

    faults: list[Diagnosis] = []
    for stem, wanted in _names(built, host.system).items():
        present = _starting_with(stem, files)
        if any(file.name == wanted for file in present):
            continue
        fix = _export_command(wanted, host) or install
        if present:
            faults.append(_mismatch(present[0].name, built, _evidence(wanted, present), fix))
        elif host.gpus:
            faults += _missing(wanted, built, fix, is_first=not faults)
    return Findings(faults=tuple(faults)) + _pins(built, environment, install)


def _starting_with(stem: str, files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.name.startswith(stem) and file.exists()]


def _evidence(wanted: str, present: Sequence[Path] = ()) -> list[str]:
    found = [f"found  {file}" for file in dict.fromkeys(present[:3])]
    return [f"needs  {wanted}", *found]


def _missing(wanted: str, built: Built, fix: str, *, is_first: bool) -> list[Diagnosis]:
    if "cudnn" in wanted:
        return [diagnose("cudnn-not-found", _evidence(wanted), fix, cudnn=built.cudnn)]
    if "cudart" in wanted:
        return [diagnose("cuda-not-found", _evidence(wanted), fix, cuda=built.cuda)]
    if not is_first:  # the rest of the toolkit comes with the runtime, which is already reported
        return []
    library = f"TensorFlow {built.release}"
    return [diagnose("shared-library-missing", fix=fix, library=library, missing=wanted)]


def _names(built: Built, system: str) -> dict[str, str]:
    """Return the files that TensorFlow opens, by the start of their names."""
    names = {}
    for library, version in _file_versions(built).items():
        if system == "windows":
            stem = f"{library}64_"
            names[stem] = f"{stem}{version.replace('.', '')}.dll"
        else:
            stem = f"lib{library}.so."
            names[stem] = f"{stem}{version}"
    return names


def _file_versions(built: Built) -> dict[str, str]:
    """Return the version in each library's file name. NVIDIA has changed its rule over time."""
    major, minor = _major_and_minor(built)
    if major < 11:
        runtime = f"{major}.{minor}"
    elif major == 11:
        runtime = "11.0"
    else:
        runtime = str(major)
    blas = runtime if (major, minor) < (10, 1) else str(major)
    return {"cudart": runtime, "cublas": blas, "cudnn": str(version_key(built.cudnn)[0])}


def _major_and_minor(built: Built) -> tuple[int, ...]:
    return (*version_key(built.cuda), 0)[:2]


def _own_files(environment: Environment) -> Iterator[Path]:
    installation = environment.installation
    if not installation:
        return
    folders = []
    if environment.requirements("and-cuda"):  # only those wheels look in NVIDIA's packages
        folders += sorted(installation.site_packages.glob("nvidia/*/lib"))
    prefix = environment.python.path.parent.parent
    if (prefix / "conda-meta").is_dir():
        folders.append(prefix / "lib")
    for folder in folders:
        yield from folder.glob("*cu*")


def _system_files(host: Host) -> Iterator[Path]:
    variable = "PATH" if host.system == "windows" else "LD_LIBRARY_PATH"
    for folder in filter(None, os.environ.get(variable, "").split(os.pathsep)):
        yield from sorted(Path(folder).glob("*cu*"))
    listed = (Path(path) for _, path in loader.system_libraries(timeout=2))
    yield from (path for path in listed if path.name.startswith("libcu"))


def _export_command(wanted: str, host: Host) -> str | None:
    """Return the command that shows the loader a library, if an installed toolkit has it."""
    for toolkit in host.cuda_toolkits:
        folder = toolkit.root / "lib64"
        if (folder / wanted).exists():
            rest = '"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"'
            return f"export LD_LIBRARY_PATH={shlex.quote(str(folder))}{rest}"
    return None


def _install_command(built: Built, environment: Environment) -> str:
    installation = environment.installation
    if installation and not installation.conda_prefix and environment.requirements("and-cuda"):
        return environment.pip("install", f"{installation.distribution}[and-cuda]=={built.release}")
    major, minor = _major_and_minor(built)
    if major < 12:
        toolkit = f"cudatoolkit={major}.{minor}"
    else:
        toolkit = f"cuda-version={major}.{minor} cuda-libraries"
    return f"conda install -c conda-forge {toolkit} cudnn={built.cudnn}"


def _pins(built: Built, environment: Environment, fix: str) -> Findings:
    """Compare NVIDIA's packages with the wheel's pins.

    Only an older cuDNN is a fault, because TensorFlow refuses it.
    """
    faults = []
    warnings = []
    for pin in environment.requirements("and-cuda"):
        version = environment.version(canonicalize_name(pin.name))
        if not version or packages.fits(version, pin.specifier):
            continue
        evidence = [f"needs  {pin.name}{pin.specifier}"]
        mismatch = _mismatch(f"{pin.name} {version}", built, evidence, fix)
        floor = min(version_key(bound.version)[:2] for bound in pin.specifier)
        if "cudnn" in pin.name and version_key(version)[:2] < floor:
            faults.append(mismatch)
        else:
            warnings.append(mismatch)
    return Findings(faults=tuple(faults), warnings=tuple(warnings))


def _mismatch(library: str, built: Built, evidence: list[str], fix: str) -> Diagnosis:
    return diagnose("cuda-library-mismatch", evidence, fix, library=library, release=built.release)
