"""Names the causes behind what the loader would report."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tfsmith.binaries.demangle import demangle
from tfsmith.binaries.elf import Elf
from tfsmith.binaries.loader import Faults
from tfsmith.installs import Installation
from tfsmith.ops.check import symbols
from tfsmith.ops.support import STAMP
from tfsmith.problems import Diagnosis, diagnose
from tfsmith.releases import owners
from tfsmith.versions import version_key

SHOWN = 3
MAX_WIDTH = 500
ABI, RELEASE, OWN = "abi-string-mismatch", "built-for-another-release", "own-symbol-missing"
MISMATCHES = (ABI, RELEASE, "abseil-mismatch", "op-protobuf-mismatch")
ORDER = (*MISMATCHES, "op-library-not-linked", "cuda-runtime-not-linked", OWN)

_SYSTEM = {"GLIBC": "glibc-too-old", "GLIBCXX": "libstdcxx-too-old", "CXXABI": "libstdcxx-too-old"}
_PARTS = ("libtensorflow_", "_pywrap_tensorflow", "lib_pywrap_tensorflow")

Evidence = dict[str, list[list[str]]]


def stamp(binary: Elf) -> str | None:
    """Return the release that tfsmith built this library for, or `portable`."""
    name = next(binary.starting(STAMP), None)
    return name and name.removeprefix(STAMP).replace("_", ".")


def rebuild(installation: Installation) -> str:
    """Return the advice for a library that was built for something else."""
    python = f" --python {shlex.quote(str(installation.python))}" if installation.python else ""
    return (
        f"install its package's version for TensorFlow {installation.minor}, or build it again:\n"
        f"tfsmith op build SOURCES{python}"
    )


def of(
    faults: Faults, binary: Elf, installation: Installation, runtime: Sequence[Elf]
) -> list[Diagnosis]:
    """Return one diagnosis for each cause of `faults`, the deepest first."""
    found = [*_old_system(faults, binary), *_other_libraries(faults, binary)]
    known = [] if faults.libraries else list(_not_linked(faults, binary))
    evidence = _evidence(faults, installation, runtime, settled=bool(found))
    built_for = _built_for(binary, installation, runtime[0])
    if unsure := evidence.pop(symbols.UNSURE, None):
        foreign = built_for or (evidence.keys() & MISMATCHES and not stamp(binary))
        evidence[RELEASE if foreign else OWN] += unsure
    if faults.libraries:  # whatever is left may be in the library that is missing
        evidence = {cause: evidence[cause] for cause in evidence.keys() & MISMATCHES}
    built, wanted = ("old", "new") if installation.cxx11_abi else ("new", "old")
    facts = {"library": binary.path.name, "release": installation.version, "built_for": built_for}
    for cause in filter(evidence.__contains__, ORDER):
        cases = sorted(evidence[cause], key=lambda lines: (-len(lines), len(lines[0]), lines[0]))
        lines = [line[:MAX_WIDTH] for case in cases[:SHOWN] for line in case]
        lines += [f"and {len(cases) - SHOWN} more"] * (len(cases) > SHOWN)
        fix = rebuild(installation) if cause in MISMATCHES else None
        symbol = lines[0].removeprefix("needs").strip()
        if built_for and cause in MISMATCHES and RELEASE not in evidence:
            lines.insert(0, f"built for TensorFlow {built_for}")
        found.append(
            diagnose(cause, lines, fix, built=built, wanted=wanted, symbol=symbol, **facts)
        )
    own = [one for one in found if one.id == OWN]
    return [*(one for one in found if one not in own), *known, *own]


def _not_linked(faults: Faults, binary: Elf) -> Iterator[Diagnosis]:
    """Yield one diagnosis for each well-known library whose symbols are undefined."""
    by_owner = defaultdict[owners.Owner, list[str]](list)
    for _, wanted in faults.symbols:
        if not wanted.version and (owner := symbols.library_of(wanted.name)):
            by_owner[owner].append(demangle(wanted.name))
    for owner, names in by_owner.items():
        lines = [f"needs     {name}"[:MAX_WIDTH] for name in sorted(names)[:SHOWN]]
        lines += [f"and {len(names) - SHOWN} more"] * (len(names) > SHOWN)
        if owner.flag.startswith("-l"):
            fix = f"build it with {owner.flag}, which `tfsmith op build` takes as an option"
        else:
            key, variable = (
                ("flags", "CXXFLAGS") if owner.flag[0] == "-" else ("link-flags", "LDFLAGS")
            )
            fix = f"add {owner.flag} to {variable}, or to `{key}` in the project file"
        facts = {"library": binary.path.name, "owner": owner.name, "symbol": min(names)}
        yield diagnose("library-not-linked", lines, fix, **facts)


def _evidence(
    faults: Faults, installation: Installation, runtime: Sequence[Elf], settled: bool
) -> Evidence:
    evidence: Evidence = defaultdict(list)
    for _, name in faults.libraries:
        if name.startswith(_PARTS):
            evidence[RELEASE].append([f"needs     {name}, which this release lacks"])
    for _, need, _ in faults.versions:
        if need.file.startswith(_PARTS):
            evidence[RELEASE].append(
                [f"needs     symbol version `{need.version}`, which {need.file} lacks"]
            )
    lost = {need.version for _, need, _ in faults.versions}
    for _, wanted in faults.symbols:
        if not wanted.version and symbols.library_of(wanted.name):
            continue
        # One that is there under another version only repeats what has been said.
        told = settled and wanted.version != "tensorflow"
        if not (
            wanted.version in lost and (told or any(one.defines(wanted.name) for one in runtime))
        ):
            cause, lines = symbols.classify(wanted.name, installation, runtime)
            evidence[cause].append(lines)
    return evidence


def _old_system(faults: Faults, binary: Elf) -> Iterator[Diagnosis]:
    told = set()
    for asker, need, provider in sorted(
        faults.versions, key=lambda one: version_key(one[1].version)
    )[::-1]:
        family = need.version.partition("_")[0]
        if (cause := _SYSTEM.get(family)) and cause not in told:
            told.add(cause)
            offered = [name for name in provider.versions if name.startswith(f"{family}_")]
            newest = max(offered, key=version_key, default="none")
            lines = [
                f"{asker.path.name} needs {need.version}",
                f"{provider.path} has up to {newest}",
            ]
            needed, found = (name.removeprefix("GLIBC_") for name in (need.version, newest))
            yield diagnose(cause, lines, library=binary.path.name, needed=needed, found=found)


def _other_libraries(faults: Faults, binary: Elf) -> Iterator[Diagnosis]:
    library = binary.path.name
    for asker, name in faults.libraries:
        if not name.startswith(_PARTS):
            lines = [f"{asker.path} needs {name}"]
            yield diagnose("shared-library-missing", lines, library=library, missing=name)
    for asker, need, provider in faults.versions:
        if not need.file.startswith(_PARTS) and need.version.partition("_")[0] not in _SYSTEM:
            lines = [
                f"{asker.path.name} needs symbol version `{need.version}`, which that one lacks"
            ]
            yield diagnose("symbol-version-missing", lines, library=library, provider=provider.path)


def _built_for(binary: Elf, installation: Installation, framework: Elf) -> str | None:
    """Return the release that the binary shows, unless that is the installed one."""
    if stamped := stamp(binary):
        return None if stamped in ("portable", installation.version) else stamped
    if "libtensorflow_framework.so.1" in binary.needed and installation.release >= (2,):
        return "1.14 or 1.15"
    # Only TensorFlow's own signatures count: a library can have an Abseil of its own beside them.
    names = " ".join(one.name for one in binary.imports if "10tensorflow" in one.name)
    match = symbols.ABSEIL.search(names)
    other = match[1] if match and match[1] != symbols.abseil(framework) else ""
    # conda builds a release with whichever Abseil it has.
    span = None if installation.conda_prefix else owners.abseil_releases(other)
    return span and span.replace("-", " to ")
