"""Checks that a custom op can be compiled."""

from tfsmith.doctor.report import Findings, Host
from tfsmith.host import compilers
from tfsmith.installs import Installation
from tfsmith.ops import support
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.toolchain import cxx

NEWEST_STANDARD = 17


def named_compiler(installation: Installation | None) -> Findings | None:
    """Return the verdict on the compiler that CXX names; None if it is not set."""
    try:
        if not cxx.words("CXX"):
            return None
        chosen = cxx.choose(_needs(installation))
    except TfsmithError as error:
        return Findings(error.diagnoses)
    return Findings(notes=(f"compiler {chosen.family} {chosen.version} (CXX)",))


def check(installation: Installation | None, host: Host, named: Findings | None) -> Findings:
    """Return what stops `op build`. `named` is the verdict of `named_compiler`."""
    found = named or _default_compiler(_needs(installation), host)
    if installation:
        lost = support.lost_headers(installation)
        if lost:
            found += Findings(faults=(lost,))
    if host.cuda_toolkits:
        found += Findings(notes=(f"CUDA {host.cuda_toolkits[0].version} for GPU kernels",))
    return found


def _needs(installation: Installation | None) -> cxx.Needs:
    if not installation:
        return cxx.Needs("2", NEWEST_STANDARD)
    return cxx.needs_of(installation)


def _default_compiler(needs: cxx.Needs, host: Host) -> Findings:
    found = cxx.first_fitting(needs, host.compilers)
    if isinstance(found, cxx.Cxx):
        return Findings(notes=(f"compiler {found.family} {found.version} ({found.driver})",))
    missing = "msvc-not-found" if host.system == "windows" else "compiler-missing"
    lack = found or diagnose(missing, fix=compilers.install_command())
    if host.system != "linux":
        return Findings((lack,))
    return Findings(warnings=(lack,), notes=(f"compiler gcc {cxx.gcc_for(needs)} (conda-forge)",))
