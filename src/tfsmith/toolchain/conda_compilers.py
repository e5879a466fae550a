"""The gcc and clang that conda-forge has: their packages, and where their programs lie."""

from tfsmith.versions import Range

OLDEST = {"gcc": "7", "clang": "8"}
SYSROOT = "2.17"
"""The glibc of conda-forge's oldest maintained sysroot."""
# For each range of clang's versions, the newest gcc whose C++ library it can use.
_CLANG_LIBSTDCXX = {"-11": "9", "12-15": "12", "16-": "13"}


def specs(family: str, version: str, subdir: str, libstdcxx: str | None = None) -> list[str]:
    """Return the packages of a compiler. `libstdcxx` is the gcc whose library a clang must use."""
    sysroot = f"sysroot_{subdir}={SYSROOT}"
    if family == "gcc":
        return [f"gxx_impl_{subdir}={version}", sysroot]
    # clang has no C++ library of its own, and cannot read the headers of a much later gcc.
    newest = next(gcc for span, gcc in _CLANG_LIBSTDCXX.items() if version in Range.parse(span))
    gcc = libstdcxx or newest
    headers = [f"{name}-devel_{subdir}={gcc}" for name in ("libstdcxx", "libgcc")]
    return [f"clangxx={version}", sysroot, *headers]


def drivers(family: str, prefix: str, machine: str) -> tuple[str, str]:
    """Return the C and C++ drivers of the compiler that is installed in `prefix`."""
    if family == "gcc":
        triple = f"{prefix}/bin/{machine}-conda-linux-gnu"
        return f"{triple}-gcc", f"{triple}-g++"
    return f"{prefix}/bin/clang", f"{prefix}/bin/clang++"
