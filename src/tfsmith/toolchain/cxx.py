"""Chooses the C++ compiler for an op: the user's, the host's, or one from conda-forge."""

import os
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tfsmith import process, progress
from tfsmith.host import compilers
from tfsmith.installs import Installation
from tfsmith.problems import Diagnosis, TfsmithError, diagnose
from tfsmith.releases.versions import version_key
from tfsmith.toolchain import conda

PROVISIONED_GCC = 9
"""Old, so that what it makes runs on the libstdc++ of a host too old to have a compiler."""

# The first of each family with the language and the library that a standard's headers use.
OLDEST = {
    11: {"gcc": "4.8", "clang": "3.3", "msvc": "2015"},
    14: {"gcc": "5", "clang": "3.4", "msvc": "2017"},
    17: {"gcc": "8", "clang": "7", "msvc": "2019"},
}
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

    def oldest(self, family: str) -> str | None:
        """Return the first version of a compiler that will do, if one is known."""
        versions = (OLDEST[self.standard].get(family), dict(self.stated).get(family))
        return max(filter(None, versions), key=version_key, default=None)


class Cxx(msgspec.Struct, frozen=True):
    """A compiler. `argv` can start with a launcher; `linker` is a value for `-fuse-ld`."""

    argv: tuple[str, ...]
    family: compilers.Family
    version: str
    driver: Path
    linker: str | None = None

    @property
    def like_msvc(self) -> bool:
        """Whether it takes the flags of cl.exe."""
        return self.family in ("msvc", "clang-cl")


def needs_of(installation: Installation, cuda: str | None = None) -> Needs:
    """Return what a classic op asks. Its own Abseil states the oldest compilers."""
    headers = (folder / "absl/base/policy_checks.h" for folder in installation.includes)
    text = "".join(file.read_text(encoding="utf-8") for file in headers if file.is_file())
    stated = tuple((_FAMILIES[name], version) for name, version in _REQUIRES.findall(text))
    standard, abi = installation.cxx_standard, installation.cxx11_abi
    return Needs(installation.version, standard, abi, cuda=cuda, stated=stated)


def words(variable: str) -> tuple[str, ...]:
    """Return the words of a variable such as CXXFLAGS. Raises TfsmithError for an open quote."""
    value = os.environ.get(variable, "").strip()
    if value and variable == "CXX" and os.path.isfile(value):
        return (value,)
    try:
        return tuple(shlex.split(value.replace("\\", "\\\\") if sys.platform == "win32" else value))
    except ValueError as error:
        raise TfsmithError.of("bad-variable", variable=variable, reason=error) from None


def choose(needs: Needs, named: Sequence[str] = ()) -> Cxx:
    """Return the compiler `named`, or that of CXX, or else the first on the host that will do.

    If none will, one comes from conda-forge. Raises TfsmithError if a named one will not do.
    """
    if argv := tuple(named) or words("CXX"):
        chosen = _named(argv)
        if fault := _fault(chosen, needs):
            raise TfsmithError(fault)
        return _with_linker(chosen)
    reason = "This machine has no C++ compiler"
    for found in compilers.candidates():
        chosen = Cxx((str(found.cxx),), found.family, found.version, found.cxx)
        if not (fault := _fault(chosen, needs)):
            return _with_linker(chosen)
        reason = fault.summary
    if sys.platform != "linux":
        raise TfsmithError.of(
            "compiler-missing", [reason], compilers.install_command(), compiler="c++"
        )
    progress.note(f"{reason}, so gcc comes from conda-forge.")
    return provision(gcc_for(needs))


def too_old(family: str, version: str, needs: Needs, fix: str | None = None) -> Diagnosis | None:
    """Return the fault of a compiler that predates what the code needs."""
    oldest = needs.oldest(family)
    if not oldest or version_key(version) >= version_key(oldest):
        return None
    facts = {"compiler": f"{family} {version}", "release": needs.release}
    return diagnose("compiler-too-old", (), fix, needed=f"{family} {oldest} or later", **facts)


def gcc_for(needs: Needs) -> int:
    """Return the version of gcc to provision."""
    enough = max(PROVISIONED_GCC, *version_key(needs.oldest("gcc") or "0")[:1])
    return min(enough, int(_newest_for(needs.cuda, "gcc") or enough))


def provision(major: int) -> Cxx:
    """Return conda-forge's gcc of that version, for Linux with glibc 2.17 or later."""
    machine = platform.machine()
    subdir = "linux-64" if machine == "x86_64" else f"linux-{machine}"
    prefix = conda.environment([f"gxx_impl_{subdir}={major}", f"sysroot_{subdir}=2.17"])
    return _with_linker(_named((str(prefix / "bin" / f"{machine}-conda-linux-gnu-g++"),)))


def _named(argv: tuple[str, ...]) -> Cxx:
    # The compiler is the last word before any flag, as in `ccache g++ -m64`.
    count = next((n for n, word in enumerate(argv) if n and word.startswith("-")), len(argv))
    programs = [shutil.which(word) for word in argv[:count]]
    found = compilers.describe(argv[count - 1]) if all(programs) else None
    if not found:
        evidence = [f"{shlex.join(argv)} is missing, or does not compile C++"]
        raise TfsmithError.of(
            "compiler-missing", evidence, "correct CXX, or unset it", compiler=argv[0]
        )
    launchers = [os.path.abspath(program or "") for program in programs[:-1]]
    return Cxx((*launchers, str(found.cxx), *argv[count:]), found.family, found.version, found.cxx)


def _fault(compiler: Cxx, needs: Needs) -> Diagnosis | None:
    facts = {"compiler": f"{compiler.family} {compiler.version}", "release": needs.release}
    fix = "unset CXX, and tfsmith finds or installs a compiler that works"
    if old := too_old(compiler.family, compiler.version, needs, fix):
        return old
    version = version_key(compiler.version)
    newest = _newest_for(needs.cuda, compiler.family)
    if newest and version[: len(version_key(newest))] > version_key(newest):
        needed = f"{compiler.family} {newest}"
        return diagnose(
            "compiler-too-new-for-cuda", (), fix, cuda=needs.cuda, needed=needed, **facts
        )
    if compiler.like_msvc or sys.platform != "linux":
        return None if compiler.like_msvc or sys.platform != "win32" else diagnose("msvc-not-found")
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


def _newest_for(cuda: str | None, family: str) -> str | None:
    if not cuda:
        return None
    from tfsmith.releases import cuda_toolkit

    limits = cuda_toolkit(cuda)
    newest = {"gcc": limits.max_gcc, "clang": limits.max_clang}.get(family)
    return newest and newest.split(".")[0]


def _with_linker(compiler: Cxx) -> Cxx:
    """GNU ld takes six times as long as gold over TensorFlow's symbols."""
    if sys.platform == "linux":
        for linker in _FAST_LINKERS:
            if process.probe([*compiler.argv, f"-fuse-ld={linker}", "-Wl,--version"]):
                return msgspec.structs.replace(compiler, linker=linker)
    return compiler
