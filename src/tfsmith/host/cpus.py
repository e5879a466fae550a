"""This machine's processor, and the compiler flags that `--cpu` means."""

import re
import warnings
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from tfsmith.problems import TfsmithError
from tfsmith.versions import version_key

if TYPE_CHECKING:
    from archspec.cpu import Microarchitecture


class _Level(NamedTuple):
    """An x86-64 level: its flags for gcc and clang, and the features that a processor needs."""

    flags: tuple[str, ...]
    features: tuple[str, ...]


_LEVELS = {
    "sse4": _Level(flags=("-msse4.1", "-msse4.2"), features=("sse4_1", "sse4_2")),
    "avx": _Level(flags=("-mavx",), features=("avx",)),
    "avx2": _Level(flags=("-mavx2", "-mfma"), features=("avx2", "fma")),
    "avx512": _Level(
        flags=("-mavx512f", "-mavx512cd", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"),
        features=("avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl", "avx2", "fma"),
    ),
}
STOCK = "stock"
"""The default level. A plan replaces it with the level of its target's official binary."""
LEVELS = ("native", STOCK, "baseline", *_LEVELS, "x86-64-v2", "x86-64-v3", "x86-64-v4")
# The first version of each compiler that has a level; MSVC's is Visual Studio's year.
_SINCE: dict[str, dict[str, tuple[int, ...]]] = {
    "avx2": {"gcc": (4, 7)},
    "avx512": {"gcc": (5,), "clang": (3, 9), "msvc": (2017,)},
}
_MSVC_ARCH = {"avx512": "/arch:AVX512", "avx2": "/arch:AVX2", "avx": "/arch:AVX"}


class Cpu(msgspec.Struct, frozen=True):
    """A microarchitecture's name in archspec, and features as /proc/cpuinfo spells them."""

    name: str
    features: frozenset[str]


@cache
def current() -> Cpu:
    """Return this machine's processor."""
    from archspec.cpu import detect, host

    best = host()
    # A virtual machine that hides one feature gets an older name, but keeps all the others.
    return Cpu(best.name, frozenset(best.features) | frozenset(detect.detected_info().features))


def is_baseline(level: str) -> bool:
    """Return whether a level means any processor of its family, as "no AVX" does."""
    return bool(re.fullmatch(r"baseline|(no|without)[ _-]?avx", level.strip().lower()))


def features(level: str, machine: str) -> frozenset[str]:
    """Return what a processor needs to run code built for a level. Raises as compiler_flags."""
    name = _checked(level, machine)
    if name == "baseline":
        return frozenset()
    if name in _LEVELS:
        return frozenset(_LEVELS[name].features)
    return frozenset(_target(name).features)


def compiler_flags(level: str, family: str, compiler_version: str, machine: str) -> tuple[str, ...]:
    """Return the flags that make one compiler build for a level or an archspec name.

    A processor that is newer than the compiler gets the best of its ancestors that the compiler
    knows. `native` is spelt out, so that a cache key holds what was really built. Raises
    TfsmithError for an unknown level, one for another machine, or one that the compiler lacks.
    """
    name = _checked(level, machine)
    if name == "baseline":
        return ()
    version = version_key(compiler_version)[:3]
    if not _supports(family, version, name):
        compiler = f"{family} {compiler_version}"
        raise TfsmithError.of("cpu-level-too-new", level=level, compiler=compiler)
    if family in ("msvc", "clang-cl"):
        return _msvc_flags(features(level, machine), family, version)
    if name in _LEVELS:
        return _LEVELS[name].flags
    if name in _compiler_names():
        option = "-march" if machine == "x86_64" else "-mcpu"
        return (f"{option}={name}",)
    return _tuned(_target(name), family, version)


def _supports(family: str, version: tuple[int, ...], level: str) -> bool:
    """Return whether a compiler has a level. One of unknown version is taken to have all."""
    first = _SINCE.get(level, {}).get(family, ())
    return not version or version >= first


def _msvc_flags(wanted: frozenset[str], family: str, version: tuple[int, ...]) -> tuple[str, ...]:
    for level, flag in _MSVC_ARCH.items():
        if wanted.issuperset(_LEVELS[level].features) and _supports(family, version, level):
            return (flag,)
    # MSVC needs no flag to accept SSE4 intrinsics; clang does.
    if family == "clang-cl" and "sse4_2" in wanted:
        return _LEVELS["sse4"].flags
    return ()


def _checked(level: str, machine: str) -> str:
    """Return a level's standard spelling. Raises TfsmithError if `machine` has no such level."""
    name = level.strip().lower()
    if is_baseline(name):
        return "baseline"
    hyphenated = name.replace("_", "-")
    if hyphenated in _compiler_names():
        name = hyphenated
    if name == "native":
        name = current().name
    family = "x86_64" if name in _LEVELS else _target(name).family.name
    if family != machine:
        raise TfsmithError.of("cpu-level-foreign", level=level, family=family, machine=machine)
    return name


def _target(name: str) -> "Microarchitecture":
    from archspec.cpu import TARGETS

    archspec_name = _compiler_names().get(name, name).replace("-", "_")
    if found := TARGETS.get(archspec_name):
        return found
    import difflib

    names = [*LEVELS, *TARGETS, *_compiler_names()]
    nearest = difflib.get_close_matches(name[:100], names, cutoff=0.75) or LEVELS
    raise TfsmithError.of("cpu-level-unknown", level=name, nearest=", ".join(nearest))


@cache
def _compiler_names() -> dict[str, str]:
    """Return the names that compilers give to processors, each with archspec's name for it."""
    text = Path(__file__).with_name("cpu_names.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, str])


def _tuned(target: "Microarchitecture", family: str, version: tuple[int, ...]) -> tuple[str, ...]:
    """Return archspec's flags for `target`, or for its best ancestor that the compiler knows."""
    from archspec.cpu import UnsupportedMicroarchitecture

    compiler = "apple-clang" if family == "xcode" else family
    release = _archspec_version(version)
    best_first = sorted([target, *target.ancestors], key=lambda one: -len(one.features))
    for candidate in best_first:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return tuple(candidate.optimization_flags(compiler, release).split())
        except UnsupportedMicroarchitecture:
            continue
    return ()


def _archspec_version(version: tuple[int, ...]) -> str:
    if not version:
        return "0"
    if len(version) == 1:
        return f"{version[0]}.1"  # a bare major version means its first release, and gcc's is x.1
    return f"{version[0]}.{version[1]}"
