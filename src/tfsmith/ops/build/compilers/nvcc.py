"""nvcc, which compiles the CUDA sources and hands their host code to the C++ compiler."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tfsmith.ops import flags
from tfsmith.ops.build.compilers.interface import CompileSettings, HeaderReport, HostCompiler
from tfsmith.toolchain.nvcc import Nvcc


class Cuda(msgspec.Struct, frozen=True):
    """The Compiler for `.cu` files."""

    toolkit: Nvcc
    host: HostCompiler
    settings: CompileSettings
    header_report: HeaderReport = "gcc"
    build_only_flags: Sequence[str] = ()

    def compile(self, source: Path, output: Path) -> list[str]:
        return [*self._command(), "-c", str(source), "-o", str(output)]

    def preprocess(self, source: Path) -> list[str]:
        # nvcc preprocesses for one architecture only.
        argv = [word for word in self._command() if not word.startswith("-gencode=")]
        return [*argv, "-E", str(source)]

    def search_beside(self, folder: Path) -> list[str]:
        return [f"-I{folder}"]

    def _command(self) -> list[str]:
        settings = self.settings
        argv = [str(self.toolkit.program), "-ccbin", str(self.host.cxx.driver), "-x", "cu"]
        argv += [f"-std=c++{settings.standard}", *flags.NVCC_LANGUAGE]
        if settings.debuggable:
            argv += ["-lineinfo", "-g"]
        else:
            argv.append("-O2")
        argv += [*self._host_code_flags(), *self._architectures(), *self._include_flags()]
        argv += [*flags.system_includes(settings.system_includes), *settings.macros]
        argv += [flag for flag in settings.user_flags if re.match("-[DUI].", flag)]
        return [*argv, *settings.project.cuda_flags]

    def _host_code_flags(self) -> list[str]:
        # nvcc would split a flag at its comma or space.
        whole = [flag for flag in self.host.code_flags() if not re.search("[, ]", flag)]
        return [f"-Xcompiler={flag}" for flag in whole]

    def _architectures(self) -> list[str]:
        archs = self.toolkit.archs
        words = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in archs]
        # PTX for the last lets the driver compile it for a GPU newer than any named.
        words += [f"-gencode=arch=compute_{arch},code=compute_{arch}" for arch in archs[-1:]]
        return words

    def _include_flags(self) -> list[str]:
        words = []
        for flag in self.host.include_flags():
            if flag.startswith("-I"):
                words.append(flag)
            else:
                words.append(f"-Xcompiler={flag}")
        return words
