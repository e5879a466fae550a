"""The compile and link commands of one op library, and the files that they write."""

import re
from pathlib import Path

import msgspec

from tfsmith import cache
from tfsmith.ops.build.compilers import Compiler, CompileSettings, HostCompiler, host_compiler
from tfsmith.ops.build.compilers.nvcc import Cuda
from tfsmith.ops.build.options import OpBuildRequest
from tfsmith.ops.porting.headers import Headers
from tfsmith.ops.project import is_cuda
from tfsmith.ops.support import OWN_INCLUDE, SUFFIXES
from tfsmith.toolchain.cxx import Cxx
from tfsmith.toolchain.nvcc import Nvcc


class Commands(msgspec.Struct, frozen=True):
    """One project's commands. They run in the project's root, and write under `folder`."""

    settings: CompileSettings
    host: HostCompiler
    cuda: Compiler | None
    folder: Path

    @classmethod
    def of(
        cls, request: OpBuildRequest, cxx: Cxx, toolkit: Nvcc | None, folder: Path
    ) -> "Commands":
        """Return the commands that build a request with these tools."""
        project, installation, options, portable = msgspec.structs.astuple(request)
        # The toolkit comes first, since a CUDA wheel has the headers of its own toolkit.
        includes = [*([toolkit.overlay, toolkit.include] if toolkit else []), OWN_INCLUDE]
        if not portable:
            includes += Headers.of(installation).search_path(forward=options.port)
        settings = CompileSettings(
            project, installation, options, portable, tuple(includes), toolkit
        )
        host = host_compiler(cxx, settings)
        return cls(settings, host, Cuda(toolkit, host, settings) if toolkit else None, folder)

    @property
    def library(self) -> Path:
        """The file that `link` writes."""
        settings = self.settings
        return self.folder / (settings.project.name + SUFFIXES[settings.installation.system])

    def compiler(self, source: Path) -> Compiler:
        """Return the compiler for a source."""
        return self.cuda if self.cuda and is_cuda(source) else self.host

    def object(self, source: Path) -> Path:
        """Return the file that `compile` writes for a source."""
        root = self.settings.project.root
        place = cache.key(source.relative_to(root) if source.is_relative_to(root) else source)[:8]
        plain = re.sub(r"[^\w.]+", "_", source.name, flags=re.ASCII)
        return self.folder / f"{plain}-{place}{self.host.object_suffix}"

    def compile(self, source: Path, copy: Path | None = None) -> list[str]:
        """Return the command that compiles a source, or its ported `copy`."""
        compiler = self.compiler(source)
        argv = compiler.compile(copy or source, self.object(source))
        return [*argv, *compiler.search_beside(source.parent)] if copy else argv

    def link(self, runtime: Path | None = None) -> list[str]:
        """Return the link command. `runtime` is a further library of TensorFlow's to link."""
        objects = [self.object(source) for source in self.settings.project.sources]
        return self.host.link(objects, self.library, runtime)
