"""Chooses the C++ compiler for an op: the user's, the host's, or one from conda-forge."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

import msgspec

from tfsmith import process, progress
from tfsmith.host import compilers, platforms
from tfsmith.installs import Installation
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.releases import compilers as suitability
from tfsmith.systems import CompilerFamily
from tfsmith.toolchain import conda, conda_compilers
from tfsmith.versions import Range, major

PROVISIONED_GCC = 9
"""Old, so that what it makes runs on the libstdc++ of a host too old to have a compiler."""

_FAMILIES = {"GCC": "gcc", "Clang": "clang", "Visual Studio": "msvc"}
_REQUIRES = re.compile(rf"#error .*requires ({'|'.join(_FAMILIES)}) (\d[\d.]*)")
_FAST_LINKERS = ("gold", "lld")


class Needs(msgspec.Struct, frozen=True):
    """What the code asks of a compiler.

    `cuda` is the toolkit whose host compiler it must be. `stated` is the oldest of each family that
    the headers themselves accept.
    """

    release: str
    standard: int
    cxx11_abi: bool = False
    libstdcxx: bool = True
    cuda: str | None = None
    stated: tuple[tuple[str, str], ...] = ()

    @property
    def accepted(self) -> suitability.Accepted:
        """The versions of each family that will do."""
        stated = {family: Range(version) for family, version in self.stated}
        found = suitability.narrowed(suitability.for_standard(self.standard), stated)
        if self.cuda:
            return suitability.narrowed(found, suitability.for_cuda(self.cuda))
        return found


class Cxx(msgspec.Struct, frozen=True):
    """A compiler. `argv` can start with a launcher; `linker` is a value for `-fuse-ld`."""

    argv: tuple[str, ...]
    family: CompilerFamily
    version: str
    driver: Path
    linker: str | None = None

    @property
    def like_msvc(self) -> bool:
        """Whether it takes the flags of cl.exe."""
        return self.family in ("msvc", "clang-cl")


def needs_of(installation: Installation, cuda: str | None = None) -> Needs:
    """Return what a classic op asks of a compiler.

    The Abseil headers in that TensorFlow state the oldest compilers that they accept.
    """
    headers = (folder / "absl/base/policy_checks.h" for folder in installation.includes)
    text = "".join(file.read_text(encoding="utf-8") for file in headers if file.is_file())
    stated = tuple((_FAMILIES[name], version) for name, version in _REQUIRES.findall(text))
    return Needs(
        release=installation.version,
        standard=installation.cxx_standard,
        cxx11_abi=installation.cxx11_abi,
        cuda=cuda,
        stated=stated,
    )


def words(variable: str) -> tuple[str, ...]:
    """Return the words of a variable such as CXXFLAGS. Raises TfsmithError for an open quote."""
    value = os.environ.get(variable, "").strip()
    if value and variable == "CXX" and os.path.isfile(value):
        return (value,)
    if sys.platform == "win32":
        value = value.replace("\\", "\\\\")  # shlex would take a path's backslashes for escapes
    try:
        return tuple(shlex.split(value))
    except ValueError as error:
        raise TfsmithError.of("bad-variable", variable=variable, reason=error) from None


def choose(needs: Needs, named: Sequence[str] = ()) -> Cxx:
    """Return the compiler `named`, or that of CXX, or else the first on the host that will do.

    If none will, one comes from conda-forge. Raises TfsmithError if a named one will not do.
    """
    argv = tuple(named) or words("CXX")
    if argv:
        chosen = _named(argv)
        fix = "unset CXX, and tfsmith finds or installs a compiler that works"
        if fault := _fault(chosen, needs, fix):
            raise TfsmithError(fault)
        return _with_linker(chosen)
    found = first_fitting(needs, compilers.candidates())
    if isinstance(found, Cxx):
        return _with_linker(found)
    reason = found.summary if found else "This machine has no C++ compiler"
    if sys.platform != "linux":
        raise TfsmithError.of(
            "compiler-missing", [reason], compilers.install_command(), compiler="c++"
        )
    progress.note(f"{reason}, so gcc comes from conda-forge.")
    return provision(gcc_for(needs))


def first_fitting(needs: Needs, candidates: Iterable[compilers.Compiler]) -> Cxx | Diagnosis | None:
    """Return the first compiler that will do, or else the fault of the first one.

    Returns None if there are no candidates.
    """
    first_fault = None
    for found in candidates:
        chosen = Cxx((str(found.cxx),), found.family, found.version, found.cxx)
        fault = _fault(chosen, needs, None)
        if not fault:
            return chosen
        first_fault = first_fault or fault
    return first_fault


def gcc_for(needs: Needs) -> int:
    """Return the version of gcc to provision."""
    span = needs.accepted["gcc"]
    enough = max(PROVISIONED_GCC, int(major(span.low or "0")))
    if span.high:
        return min(enough, int(major(span.high)))
    return enough


def provision(version: int) -> Cxx:
    """Return conda-forge's gcc of that major version, for Linux with glibc 2.17 or later."""
    platform = platforms.current()
    prefix = conda.environment(conda_compilers.specs("gcc", str(version), conda.subdir(platform)))
    _, driver = conda_compilers.drivers("gcc", str(prefix), platform.machine)
    return _with_linker(_named((driver,)))


def _named(argv: tuple[str, ...]) -> Cxx:
    """Describe a command such as `ccache g++ -m64`: any launchers, the compiler, then flags."""
    programs = [argv[0], *takewhile(lambda word: not word.startswith("-"), argv[1:])]
    flags = argv[len(programs) :]
    paths = [shutil.which(program) for program in programs]
    found = compilers.describe(programs[-1]) if all(paths) else None
    if not found:
        evidence = [f"{shlex.join(argv)} is missing, or does not compile C++"]
        fix = "correct CXX, or unset it"
        raise TfsmithError.of("compiler-missing", evidence, fix, compiler=argv[0])
    launchers = [os.path.abspath(path or "") for path in paths[:-1]]
    return Cxx((*launchers, str(found.cxx), *flags), found.family, found.version, found.cxx)


def _fault(compiler: Cxx, needs: Needs, fix: str | None) -> Diagnosis | None:
    """Return why a compiler will not do, or None if it will."""
    family = compiler.family
    accepted = needs.accepted
    facts = {"compiler": f"{family} {compiler.version}", "release": needs.release}
    match suitability.verdict(accepted, family, compiler.version):
        case "too-old":
            needed = f"{family} {accepted[family].low} or later"
            return diagnose("compiler-too-old", (), fix, needed=needed, **facts)
        case "too-new":
            facts["needed"] = f"{family} {accepted[family].high}"
            facts["cuda"] = str(needs.cuda)
            return diagnose("compiler-too-new-for-cuda", (), fix, **facts)
    if compiler.like_msvc:
        return None
    if sys.platform == "win32":
        return diagnose("msvc-not-found")
    if sys.platform != "linux":
        return None
    if reason := _library_fault(compiler, needs):
        return diagnose("compiler-unsuitable", (), fix, reason=reason, **facts)
    return None


def _library_fault(compiler: Cxx, needs: Needs) -> str | None:
    flags = ["-D_GLIBCXX_USE_CXX11_ABI=1", "-include", "cstddef", "-dM", "-E", "-x", "c++"]
    macros = process.probe([*compiler.argv, *flags, os.devnull])
    if macros is None:
        return "it has no C++ standard library"
    if needs.libstdcxx and "__GLIBCXX__" not in macros:
        return "it does not use libstdc++"
    # Red Hat's toolsets for CentOS 7 force the old ABI, whatever the flag says.
    if needs.cxx11_abi and not re.search(r"_GLIBCXX_USE_DUAL_ABI 1\b", macros):
        return "it has only the old std::string ABI"
    return None


def _with_linker(compiler: Cxx) -> Cxx:
    """Choose a fast linker, if one works. GNU ld takes six times as long as gold on TensorFlow."""
    if sys.platform == "linux":
        for linker in _FAST_LINKERS:
            if process.probe([*compiler.argv, f"-fuse-ld={linker}", "-Wl,--version"]):
                return msgspec.structs.replace(compiler, linker=linker)
    return compiler
