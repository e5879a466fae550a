"""Names the causes behind what the loader would report."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tfsmith.binaries.demangle import demangle
from tfsmith.binaries.elf import Elf, Import
from tfsmith.binaries.loader import Faults
from tfsmith.installs import Installation
from tfsmith.ops.check import symbols
from tfsmith.ops.support import STAMP
from tfsmith.problems import Diagnosis, diagnose
from tfsmith.releases import owners
from tfsmith.versions import version_key

SHOWN = 3
MAX_WIDTH = 500
ABI = "abi-string-mismatch"
RELEASE = "built-for-another-release"
OWN = "own-symbol-missing"
MISMATCHES = (ABI, RELEASE, "abseil-mismatch", "op-protobuf-mismatch")
ORDER = (*MISMATCHES, "op-library-not-linked", "cuda-runtime-not-linked", OWN)

_SYSTEM = {"GLIBC": "glibc-too-old", "GLIBCXX": "libstdcxx-too-old", "CXXABI": "libstdcxx-too-old"}
_TENSORFLOW_PARTS = ("libtensorflow_", "_pywrap_tensorflow", "lib_pywrap_tensorflow")
_ABI_NAMES = {False: "old", True: "new"}

Evidence = dict[str, list[list[str]]]
"""The cases of each cause. A case is a few lines about one symbol or library."""


def stamp(binary: Elf) -> str | None:
    """Return the release that tfsmith built this library for, or `portable`."""
    name = next(binary.starting(STAMP), None)
    return name and name.removeprefix(STAMP).replace("_", ".")


def rebuild(installation: Installation) -> str:
    """Return the advice for a library that was built for something else."""
    command = "tfsmith op build SOURCES"
    if installation.python:
        command += f" --python {shlex.quote(str(installation.python))}"
    return (
        f"install its package's version for TensorFlow {installation.minor}, or build it again:\n"
        f"{command}"
    )


def of(
    faults: Faults, binary: Elf, installation: Installation, runtime: Sequence[Elf]
) -> list[Diagnosis]:
    """Return one diagnosis for each cause of `faults`, the deepest first."""
    found = [*_old_system(faults, binary), *_other_libraries(faults, binary)]
    built_for = _built_for(binary, installation, runtime[0])
    evidence = _evidence(faults, installation, runtime, system_is_blamed=bool(found))
    _settle_unsure(evidence, binary, built_for)
    causes = [cause for cause in ORDER if cause in evidence]
    if faults.libraries:  # any other symbol may be in the library that is missing
        causes = [cause for cause in causes if cause in MISMATCHES]
    found += [_diagnosis(cause, evidence, binary, installation, built_for) for cause in causes]
    if not faults.libraries:
        found += _not_linked(faults, binary)
    return sorted(found, key=lambda diagnosis: diagnosis.id == OWN)  # that cause comes last


def _settle_unsure(evidence: Evidence, binary: Elf, built_for: str | None) -> None:
    """Blame another release for the unsure symbols if anything else points to one."""
    unsure = evidence.pop(symbols.UNSURE, None)
    if not unsure:
        return
    has_mismatch = any(cause in evidence for cause in MISMATCHES)
    if built_for or (has_mismatch and not stamp(binary)):
        evidence[RELEASE] += unsure
    else:
        evidence[OWN] += unsure


def _diagnosis(
    cause: str, evidence: Evidence, binary: Elf, installation: Installation, built_for: str | None
) -> Diagnosis:
    # The clearest cases come first: those that show what is provided, then the short names.
    cases = sorted(evidence[cause], key=lambda case: (-len(case), len(case[0]), case[0]))
    lines = _shown(cases)
    symbol = lines[0].removeprefix("needs").strip()
    fix = None
    if cause in MISMATCHES:
        fix = rebuild(installation)
        if built_for and RELEASE not in evidence:
            lines.insert(0, f"built for TensorFlow {built_for}")
    return diagnose(
        cause,
        lines,
        fix,
        library=binary.path.name,
        release=installation.version,
        built_for=built_for,
        symbol=symbol,
        built=_ABI_NAMES[not installation.cxx11_abi],
        wanted=_ABI_NAMES[installation.cxx11_abi],
    )


def _shown(cases: Sequence[list[str]]) -> list[str]:
    lines = [line[:MAX_WIDTH] for case in cases[:SHOWN] for line in case]
    if len(cases) > SHOWN:
        lines.append(f"and {len(cases) - SHOWN} more")
    return lines


def _not_linked(faults: Faults, binary: Elf) -> Iterator[Diagnosis]:
    """Yield one diagnosis for each well-known library whose symbols are undefined."""
    by_owner = defaultdict[owners.Owner, list[str]](list)
    for _, wanted in faults.symbols:
        if owner := _known_owner(wanted):
            by_owner[owner].append(demangle(wanted.name))
    for owner, names in by_owner.items():
        lines = _shown([[f"needs     {name}"] for name in sorted(names)])
        facts = {"library": binary.path.name, "owner": owner.name, "symbol": min(names)}
        yield diagnose("library-not-linked", lines, _how_to_link(owner.flag), **facts)


def _known_owner(wanted: Import) -> owners.Owner | None:
    if wanted.version:  # then its library was linked
        return None
    return symbols.library_of(wanted.name)


def _how_to_link(flag: str) -> str:
    if flag.startswith("-l"):
        return f"build it with {flag}, which `tfsmith op build` takes as an option"
    if flag.startswith("-"):
        return f"add {flag} to CXXFLAGS, or to `flags` in the project file"
    return f"add {flag} to LDFLAGS, or to `link-flags` in the project file"


def _evidence(
    faults: Faults, installation: Installation, runtime: Sequence[Elf], system_is_blamed: bool
) -> Evidence:
    evidence: Evidence = defaultdict(list)
    for line in _missing_from_release(faults):
        evidence[RELEASE].append([line])
    lost_versions = {need.version for _, need, _ in faults.versions}
    for _, wanted in faults.symbols:
        if _known_owner(wanted):
            continue
        if wanted.version in lost_versions and _repeats(wanted, runtime, system_is_blamed):
            continue
        cause, lines = symbols.classify(wanted.name, installation, runtime)
        evidence[cause].append(lines)
    return evidence


def _missing_from_release(faults: Faults) -> Iterator[str]:
    for _, name in faults.libraries:
        if name.startswith(_TENSORFLOW_PARTS):
            yield f"needs     {name}, which this release lacks"
    for _, need, _ in faults.versions:
        if need.file.startswith(_TENSORFLOW_PARTS):
            yield f"needs     symbol version `{need.version}`, which {need.file} lacks"


def _repeats(wanted: Import, runtime: Sequence[Elf], system_is_blamed: bool) -> bool:
    """Return whether a symbol adds nothing to the report that its symbol version is missing."""
    if system_is_blamed and wanted.version != "tensorflow":
        return True
    return any(part.defines(wanted.name) for part in runtime)


def _old_system(faults: Faults, binary: Elf) -> Iterator[Diagnosis]:
    """Yield one diagnosis for glibc and one for libstdc++, about the newest version needed."""
    reported = set()
    oldest_first = sorted(faults.versions, key=lambda fault: version_key(fault[1].version))
    for asker, need, provider in reversed(oldest_first):
        family = need.version.partition("_")[0]
        cause = _SYSTEM.get(family)
        if not cause or cause in reported:
            continue
        reported.add(cause)
        offered = [name for name in provider.versions if name.startswith(f"{family}_")]
        newest = max(offered, key=version_key, default="none")
        yield diagnose(
            cause,
            [f"{asker.path.name} needs {need.version}", f"{provider.path} has up to {newest}"],
            library=binary.path.name,
            needed=need.version.removeprefix("GLIBC_"),
            found=newest.removeprefix("GLIBC_"),
        )


def _other_libraries(faults: Faults, binary: Elf) -> Iterator[Diagnosis]:
    library = binary.path.name
    for asker, name in faults.libraries:
        if not name.startswith(_TENSORFLOW_PARTS):
            lines = [f"{asker.path} needs {name}"]
            yield diagnose("shared-library-missing", lines, library=library, missing=name)
    for asker, need, provider in faults.versions:
        family = need.version.partition("_")[0]
        if need.file.startswith(_TENSORFLOW_PARTS) or family in _SYSTEM:
            continue
        line = f"{asker.path.name} needs symbol version `{need.version}`, which that one lacks"
        yield diagnose("symbol-version-missing", [line], library=library, provider=provider.path)


def _built_for(binary: Elf, installation: Installation, framework: Elf) -> str | None:
    """Return the release that the binary was built for, if it shows one and that is another."""
    stamped = stamp(binary)
    if stamped in ("portable", installation.version):
        return None
    if stamped:
        return stamped
    if "libtensorflow_framework.so.1" in binary.needed and installation.release >= (2,):
        return "1.14 or 1.15"
    if installation.conda_prefix:  # conda builds a release with whichever Abseil it has
        return None
    return _releases_by_abseil(binary, framework)


def _releases_by_abseil(binary: Elf, framework: Elf) -> str | None:
    # Only TensorFlow's own signatures count: a library can have an Abseil of its own beside them.
    names = " ".join(one.name for one in binary.imports if "10tensorflow" in one.name)
    match = symbols.ABSEIL.search(names)
    if not match or match[1] == symbols.abseil(framework):
        return None
    releases = owners.abseil_releases(match[1])
    return releases and releases.replace("-", " to ")
