"""The command lines of each kind of compiler, behind one interface. Nothing here compiles."""

from tfsmith.ops.build.compilers.gnu import Gnu
from tfsmith.ops.build.compilers.interface import Compiler, CompileSettings, HostCompiler
from tfsmith.ops.build.compilers.msvc import Msvc
from tfsmith.toolchain.cxx import Cxx

__all__ = ["CompileSettings", "Compiler", "HostCompiler", "host_compiler"]


def host_compiler(cxx: Cxx, settings: CompileSettings) -> HostCompiler:
    """Return the implementation for a C++ compiler."""
    if cxx.like_msvc:
        return Msvc(cxx, settings)
    return Gnu(cxx, settings)
