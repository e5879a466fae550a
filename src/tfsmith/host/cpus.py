"""This machine's processor, and the compiler flags that `--cpu` means."""

import re
import warnings
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tfsmith.problems import TfsmithError
from tfsmith.versions import version_key

if TYPE_CHECKING:
    from archspec.cpu import Microarchitecture

# The x86-64 levels: flags for gcc and clang, and the features that a processor needs for them.
_LEVELS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "sse4": (("-msse4.1", "-msse4.2"), ("sse4_1", "sse4_2")),
    "avx": (("-mavx",), ("avx",)),
    "avx2": (("-mavx2", "-mfma"), ("avx2", "fma")),
    "avx512": (
        ("-mavx512f", "-mavx512cd", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"),
        ("avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl", "avx2", "fma"),
    ),
}
STOCK = "stock"
"""The default level, which a plan resolves: that of the stock binary of what it builds."""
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
    if name in _LEVELS:
        return frozenset(_LEVELS[name][1])
    return frozenset() if name == "baseline" else frozenset(_target(name).features)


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

    def has(named: str) -> bool:
        return not version or version >= _SINCE.get(named, {}).get(family, ())

    if not has(name):
        compiler = f"{family} {compiler_version}"
        raise TfsmithError.of("cpu-level-too-new", level=level, compiler=compiler)
    if family in ("msvc", "clang-cl"):
        wanted = features(level, machine)
        for named, flag in _MSVC_ARCH.items():
            if wanted.issuperset(_LEVELS[named][1]) and has(named):
                return (flag,)
        # MSVC needs no flag to accept SSE4 intrinsics; clang does.
        return _LEVELS["sse4"][0] if family == "clang-cl" and "sse4_2" in wanted else ()
    if name in _LEVELS:
        return _LEVELS[name][0]
    if name in _compiler_names():
        return (f"-m{'arch' if machine == 'x86_64' else 'cpu'}={name}",)
    return _tuned(_target(name), "apple-clang" if family == "xcode" else family, version)


def _checked(level: str, machine: str) -> str:
    """Return a level's own spelling, with `native` resolved."""
    name = level.strip().lower()
    if is_baseline(name):
        return "baseline"
    name = name.replace("_", "-") if name.replace("_", "-") in _compiler_names() else name
    name = current().name if name == "native" else name
    family = "x86_64" if name in _LEVELS else _target(name).family.name
    if family != machine:
        raise TfsmithError.of("cpu-level-foreign", level=level, family=family, machine=machine)
    return name


def _target(name: str) -> "Microarchitecture":
    from archspec.cpu import TARGETS

    if found := TARGETS.get(_compiler_names().get(name, name).replace("-", "_")):
        return found
    import difflib

    names = [*LEVELS, *TARGETS, *_compiler_names()]
    nearest = difflib.get_close_matches(name[:100], names, cutoff=0.75) or LEVELS
    raise TfsmithError.of("cpu-level-unknown", level=name, nearest=", ".join(nearest))


@cache
def _compiler_names() -> dict[str, str]:
    text = Path(__file__).with_name("cpu_names.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, str])


def _tuned(target: "Microarchitecture", compiler: str, parts: tuple[int, ...]) -> tuple[str, ...]:
    from archspec.cpu import UnsupportedMicroarchitecture

    # A bare major version means its first real release, as gcc's is x.1.
    version = ".".join(map(str, (*parts, 1) if len(parts) == 1 else parts[:2] or (0,)))
    for candidate in sorted([target, *target.ancestors], key=lambda one: -len(one.features)):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return tuple(candidate.optimization_flags(compiler, version).split())
        except UnsupportedMicroarchitecture:
            continue
    return ()
