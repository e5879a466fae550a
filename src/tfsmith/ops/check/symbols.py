"""Says why one symbol is undefined, judging by the nearest that TensorFlow does define."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfsmith.binaries.demangle import demangle
from tfsmith.binaries.elf import Elf
from tfsmith.installs import Installation
from tfsmith.releases import owners

UNSURE = "unsure"
"""The cause of a symbol that is in TensorFlow's namespace, but resembles none of TensorFlow's.

Users write code in that namespace too, so the symbol may be the library's own.
"""

ABSEIL = re.compile(r"4absl(?:12(?=lts_\d{8})|14)(lts_\d{8}|lts_\d{4}_\d\d_\d\d)")
_OWNER = re.compile(
    r"_Z(?:T[VIS]|GV|TH)?Z?N?[KRO]*"
    r"(10tensorflow|3tsl|3xla|15stream_executor|4absl|6google8protobuf)|TFE?_"
)
_CUDA = re.compile(r"(__)?cuda[A-Z]|cu(blas|dnn|fft|rand|solver|sparse)[A-Z]")
_TENSORFLOW = ("10tensorflow", "3tsl", "3xla")


class _Relatives(NamedTuple):
    """What TensorFlow defines near an undefined symbol. The names are demangled.

    `overloads` have the same name. `twin` also has the same parameters, apart from the string ABI
    and the version of Abseil. `has_class` says that TensorFlow has the symbol's class.
    """

    overloads: list[str]
    twin: str | None
    has_class: bool


def abseil(framework: Elf) -> str | None:
    """Return the inline namespace of the Abseil in a TensorFlow library."""
    for prefix in ("_ZN4absl12lts_", "_ZN4absl14lts_"):
        name = next(framework.starting(prefix), "")
        if match := ABSEIL.search(name):
            return match[1]
    return None


def library_of(name: str) -> owners.Owner | None:
    """Return the well-known library that defines a symbol, if one flag is enough to link it."""
    owner = owners.of_symbol(name)
    if owner and owner.flag and owner.kind in ("library", "runtime"):
        return owner
    return None


def classify(
    name: str, installation: Installation, runtime: Sequence[Elf]
) -> tuple[str, list[str]]:
    """Return the id of the cause, or UNSURE, and the lines of evidence."""
    lines = [f"needs     {demangle(name)}"]
    for part in runtime:
        if part.defines(name):
            return "op-library-not-linked", [*lines, f"found in  {part.path.name}"]
    if _CUDA.match(name):
        return "cuda-runtime-not-linked", lines
    owner = _OWNER.match(name)
    if not owner:
        return "own-symbol-missing", lines
    framework = runtime[0]
    relatives = _relatives(name, framework)
    if relatives.overloads:
        lines.append(f"provided  {relatives.twin or relatives.overloads[0]}")
    elif owner[1] in _TENSORFLOW and not relatives.has_class:
        return UNSURE, lines
    if _has_other_string_abi(name, relatives.twin, installation):
        return "abi-string-mismatch", lines
    return _other_mismatch(name, owner[1], framework), lines


def _relatives(name: str, framework: Elf) -> _Relatives:
    scopes = _scopes(_with_installed_abseil(name, framework))
    if not scopes:
        return _Relatives([], None, has_class=False)
    wanted = demangle(name)
    candidates = map(demangle, framework.starting(scopes[-1]))
    overloads = [other for other in candidates if _title(other) == _title(wanted)]
    twin = next((other for other in overloads if _plain(other) == _plain(wanted)), None)
    # `tensorflow::functor` is a namespace, and ops put their own functors in it.
    in_class = len(scopes) > 2 and "7functor" not in name
    return _Relatives(overloads, twin, has_class=in_class and any(framework.starting(scopes[-2])))


def _with_installed_abseil(name: str, framework: Elf) -> str:
    installed = abseil(framework)
    if not installed:
        return name
    return ABSEIL.sub(f"4absl{len(installed)}{installed}", name)


def _has_other_string_abi(name: str, twin: str | None, installation: Installation) -> bool:
    wanted = demangle(name)
    if "cxx11" in wanted:
        return not installation.cxx11_abi
    takes_old_string = re.search(r"std::string\b", wanted) is not None
    twin_has_new_abi = twin is not None and "cxx11" in twin
    return installation.cxx11_abi and (takes_old_string or twin_has_new_abi)


def _other_mismatch(name: str, namespace: str | None, framework: Elf) -> str:
    needed_abseil = ABSEIL.search(name)
    names_other_abseil = needed_abseil and needed_abseil[1] != abseil(framework)
    if namespace == "4absl" or names_other_abseil:
        return "abseil-mismatch"
    if namespace == "6google8protobuf":
        return "op-protobuf-mismatch"
    return "built-for-another-release"


def _scopes(name: str) -> list[str]:
    """Return the prefixes of a mangled name: up to each namespace, its class, and its own name."""
    nested = re.match(r"_ZN[KRO]*", name)
    if not nested:
        return []
    found = []
    at = nested.end()
    while length := re.match(r"\d+", name[at:]):
        at += length.end() + int(length[0])
        found.append(name[:at])
    if name[at : at + 1] in ("C", "D"):  # a constructor or a destructor
        found.append(name[: at + 1])
    return found


def _title(demangled: str) -> str:
    return _plain(demangled).partition("(")[0]


def _plain(demangled: str) -> str:
    """Return a name without the marks of the string ABI and of Abseil's version."""
    return re.sub(r"__cxx11::|\[abi:cxx11\]|lts_[\d_]+::| ", "", demangled)
