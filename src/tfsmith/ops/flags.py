"""The flags with which a project's own build compiles and links a classic op."""

import os
from pathlib import Path

import msgspec

from tfsmith import progress
from tfsmith.calls import public_call
from tfsmith.installs import Installation
from tfsmith.ops import support
from tfsmith.ops.porting.headers import Headers
from tfsmith.problems import TfsmithError

# Without these, windows.h defines macros that break TensorFlow's headers, and math.h lacks M_PI.
WINDOWS_DEFINES = ("NOMINMAX", "WIN32_LEAN_AND_MEAN", "NOGDI", "_USE_MATH_DEFINES")
MSVC_LANGUAGE = ("/MD", "/EHsc", "/bigobj", "/utf-8", "/Zc:__cplusplus")
NVCC_LANGUAGE = ("--expt-relaxed-constexpr", "--expt-extended-lambda")


class CompileFlags(msgspec.Struct, frozen=True, kw_only=True):
    """What to pass to the C++ compiler, to the linker, and to nvcc. Each item is one argument.

    They leave optimization, warnings and the GPU architectures to the project. `includes` and
    `defines` repeat the folders and macros of `compile`, for build tools that take them apart.
    """

    tensorflow: str
    compile: tuple[str, ...]
    link: tuple[str, ...]
    cuda: tuple[str, ...]
    includes: tuple[Path, ...]
    defines: tuple[str, ...]


def compile_flags(
    *,
    python: str | os.PathLike[str] | None = None,
    tf: str | None = None,
    reporter: progress.Reporter | None = None,
) -> CompileFlags:
    """Return the flags for a TensorFlow, without importing it or running a compiler.

    `python` and `tf` choose the TensorFlow, as `--python` and `--tf` do. Raises TfsmithError if
    there is none, or if it cannot take a classic op.
    """
    from tfsmith.toolchain import tensorflows

    with public_call(reporter):
        return flags_for(tensorflows.installation(os.fspath(python) if python else None, tf))


def flags_for(installation: Installation) -> CompileFlags:
    """Return `compile_flags` for an installation that has already been found."""
    if refusal := support.refusal(installation, portable=False):
        raise TfsmithError(refusal)
    includes = (support.OWN_INCLUDE, *Headers.of(installation).search_path())
    macros = defines(installation)
    standard = installation.cxx_standard
    if installation.system == "windows":
        macros += WINDOWS_DEFINES
        host = list(MSVC_LANGUAGE)
        if needs_new_preprocessor(installation):
            host.append("/Zc:preprocessor")
        language = f"/std:c++{max(14, standard)}"
        shared = [f"-I{folder}" for folder in includes]
    else:
        host = ["-fPIC"]
        language = f"-std=c++{standard}"
        shared = system_includes(includes)
    shared += [f"-D{macro}" for macro in macros]
    for_nvcc = (f"-std=c++{standard}", *NVCC_LANGUAGE, *(f"-Xcompiler={flag}" for flag in host))
    return CompileFlags(
        tensorflow=installation.version,
        compile=(language, *host, *shared),
        link=link_flags(installation),
        cuda=(*for_nvcc, *shared, "-DGOOGLE_CUDA=1"),
        includes=includes,
        defines=macros,
    )


def defines(installation: Installation) -> tuple[str, ...]:
    """Return the macros of a classic op, as NAME=VALUE: the ABI's, and any missing version's."""
    found = [flag[2:] for flag in installation.compile_flags if flag.startswith("-D")]
    # The suffix is left to the generated version.h, as its quotes would not survive every shell.
    missing = Headers.of(installation).missing_macros()
    found += [f"{name}={value}" for name, value in missing.items() if value.isdigit()]
    return tuple(found)


def link_flags(installation: Installation) -> tuple[str, ...]:
    """Return the arguments that link a classic op with TensorFlow's framework library."""
    if installation.system == "windows":
        if not installation.pywrap:
            return ()
        return (str(installation.pywrap.with_suffix(".lib")),)
    words = list(installation.link_flags)
    if installation.conda_prefix:
        words.append(f"-L{installation.conda_prefix / 'lib'}")
    return tuple(words)


def system_includes(folders: tuple[Path, ...]) -> list[str]:
    """Return the arguments for folders whose headers must not give warnings."""
    words = []
    for folder in folders:
        # Naming /usr/include again would put it before libstdc++'s folders, and break those.
        if folder != Path("/usr/include"):
            words += ["-isystem", str(folder)]
    return words


def needs_new_preprocessor(installation: Installation) -> bool:
    """Return whether a release needs MSVC's conforming preprocessor.

    From 2.4, the macros that register kernels do. See
    https://github.com/tensorflow/tensorflow/issues/45823.
    """
    return installation.release >= (2, 4)
