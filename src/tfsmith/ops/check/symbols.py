"""Says why one symbol is undefined, judging by the nearest that TensorFlow does define."""

import re
from collections.abc import Sequence

from tfsmith.binaries.demangle import demangle
from tfsmith.binaries.elf import Elf
from tfsmith.installs import Installation
from tfsmith.releases import owners

UNSURE = "unsure"
"""In TensorFlow's namespace, where users write too, and like nothing that it has."""

ABSEIL = re.compile(r"4absl(?:12(?=lts_\d{8})|14)(lts_\d{8}|lts_\d{4}_\d\d_\d\d)")
_OWNER = re.compile(
    r"_Z(?:T[VIS]|GV|TH)?Z?N?[KRO]*"
    r"(10tensorflow|3tsl|3xla|15stream_executor|4absl|6google8protobuf)|TFE?_"
)
_CUDA = re.compile(r"(__)?cuda[A-Z]|cu(blas|dnn|fft|rand|solver|sparse)[A-Z]")


def abseil(framework: Elf) -> str | None:
    """Return the inline namespace of the Abseil in a TensorFlow library."""
    names = (*_first(framework, "_ZN4absl12lts_"), *_first(framework, "_ZN4absl14lts_"))
    return next((match[1] for match in map(ABSEIL.search, names) if match), None)


def library_of(name: str) -> owners.Owner | None:
    """Return the well-known library that defines a symbol, if one flag is enough to link it."""
    owner = owners.of_symbol(name)
    return owner if owner and owner.flag and owner.kind in ("library", "runtime") else None


def classify(
    name: str, installation: Installation, runtime: Sequence[Elf]
) -> tuple[str, list[str]]:
    """Return the id of the cause, or UNSURE, and the lines of evidence."""
    words, framework = demangle(name), runtime[0]
    lines = [f"needs     {words}"]
    if home := next((part for part in runtime if part.defines(name)), None):
        return "op-library-not-linked", [*lines, f"found in  {home.path.name}"]
    if _CUDA.match(name):
        return "cuda-runtime-not-linked", lines
    if not (owner := _OWNER.match(name)):
        return "own-symbol-missing", lines
    ours = abseil(framework)
    scopes = _scopes(ABSEIL.sub(f"4absl{len(ours)}{ours}", name) if ours else name)
    kin = [demangle(other) for scope in scopes[-1:] for other in framework.starting(scope)]
    kin = [other for other in kin if _title(other) == _title(words)]
    twin = next((other for other in kin if _plain(other) == _plain(words)), None)
    lines += [f"provided  {other}" for other in ([twin] if twin else kin[:1])]
    theirs = ABSEIL.search(name)
    known_class = len(scopes) > 2 and _first(framework, scopes[-2]) and "7functor" not in name
    if not (kin or known_class) and owner[1] in ("10tensorflow", "3tsl", "3xla"):
        return UNSURE, lines
    new_abi = "cxx11" in words
    shows_abi = new_abi or re.search(r"std::string\b", words) or (twin and "cxx11" in twin)
    if shows_abi and new_abi != installation.cxx11_abi:
        return "abi-string-mismatch", lines
    if owner[1] == "4absl" or (theirs and theirs[1] != ours):
        return "abseil-mismatch", lines
    if owner[1] == "6google8protobuf":
        return "op-protobuf-mismatch", lines
    return "built-for-another-release", lines


def _first(library: Elf, prefix: str) -> list[str]:
    name = next(library.starting(prefix), None)
    return [name] if name else []


def _scopes(name: str) -> list[str]:
    """Return the starts of a mangled name that end at each namespace, its class, and itself."""
    start = re.match(r"_ZN[KRO]*", name)
    found, at = [], start.end() if start else len(name)
    while length := re.match(r"\d+", name[at:]):
        at += length.end() + int(length[0])
        found.append(name[:at])
    constructs = name[at : at + 1] in ("C", "D")
    return [*found, name[: at + 1]] if constructs else found


def _title(words: str) -> str:
    return _plain(words).partition("(")[0]


def _plain(words: str) -> str:
    return re.sub(r"__cxx11::|\[abi:cxx11\]|lts_[\d_]+::| ", "", words)
