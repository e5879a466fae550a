"""How to build an op, and what a build gives."""

from pathlib import Path

import msgspec

from tfsmith.installs import Installation
from tfsmith.ops.project import Project
from tfsmith.problems import Diagnosis


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """The choices of one build.

    `output` is where to copy the library. `compiler` is a command; with it, CXX and the
    flags in the environment are ignored. `rpath` records the project's library folders in the
    binary. With `cuda` false the CUDA sources are left out, and with `port` false the sources are
    compiled as they are. `precompile` lets a build start a background process that precompiles
    TensorFlow's headers for the next one.
    """

    output: Path | None = None
    compiler: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    rpath: bool = True
    debug: bool = False
    sanitize: bool = False
    cuda: bool = True
    cuda_archs: tuple[str, ...] = ()
    port: bool = True
    jobs: int | None = None
    precompile: bool = False


class OpBuildRequest(msgspec.Struct, frozen=True):
    """What to build, with the environment's compiler and flags already in it."""

    project: Project
    installation: Installation
    options: Options
    portable: bool


class Invocation(msgspec.Struct, frozen=True):
    """An entry of compile_commands.json."""

    directory: str
    file: str
    arguments: tuple[str, ...]


class CudaTools(msgspec.Struct, frozen=True):
    """The nvcc that compiled a library's CUDA sources, and the GPU architectures, such as `86`."""

    nvcc: str
    version: str
    archs: tuple[str, ...]
    description: str


class Built(msgspec.Struct, frozen=True, kw_only=True):
    """A library that passed its check.

    `ops` are the names that it registers. `messages` are the compiler's warnings about the user's
    code in this run. A sanitized library loads only with `preload` in LD_PRELOAD. `ported` names
    the old APIs that were replaced in the compiled copy of the sources.
    """

    library: Path
    cached: bool
    portable: bool
    ops: tuple[str, ...] = ()
    warnings: tuple[Diagnosis, ...] = ()
    messages: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    invocations: tuple[Invocation, ...] = ()
    ported: tuple[str, ...] = ()
    cuda: CudaTools | None = None

    def porting_summary(self, release: str) -> str:
        """Return the line that tells the user what was ported."""
        return f"Ported to TensorFlow {release}, in a copy: {', '.join(self.ported)}"
