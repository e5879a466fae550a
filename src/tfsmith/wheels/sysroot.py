"""Provides a compiler and sysroot whose binaries also run on old Linux systems."""

import os
import re
import shutil
import sys
from pathlib import Path

import msgspec

from tfsmith import cache, process
from tfsmith.ops.build.options import Options
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.toolchain import conda, cxx

GCC = 11
"""New enough for the headers of every TensorFlow 2, and old enough for nvcc 11.4."""

OLD_LIBSTDCXX = "libstdcxx-ng=7"
"""This libstdc++ has everything that manylinux_2_27 promises."""


def options(base: Options, *, portable: bool) -> Options:
    """Return `base` with conda-forge's gcc and the glibc 2.17 sysroot, on Linux, unless CXX is set.

    Raises TfsmithError if they cannot be installed.
    """
    if sys.platform != "linux" or os.environ.get("CXX"):
        return base
    try:
        compiler = cxx.provision(GCC).driver
        name = f"gcc-{GCC}-{cache.key(compiler, OLD_LIBSTDCXX)[:8]}"
        link_files = cache.obtain(
            "sysroot", name, lambda folder: _write_link_files(compiler, folder)
        )
    except TfsmithError as error:
        raise TfsmithError(
            *error.diagnoses, diagnose("wheel-toolchain-missing"), log=error.log
        ) from None
    # No C++ object leaves a portable op, so it can have a private libstdc++. A classic op passes
    # streams and strings to TensorFlow, and must share the system's.
    runtime = "-static-libstdc++" if portable else f"-L{link_files}"
    link = [f"-specs={link_files / 'specs'}", runtime, "-fuse-ld=bfd", "-s"]
    link += ["-Wl,--exclude-libs,libstdc++.a", "-Wl,--gc-sections", "-Wl,--as-needed"]
    return msgspec.structs.replace(
        base,
        compiler=(str(compiler),),
        flags=(*cxx.words("CPPFLAGS"), *cxx.words("CXXFLAGS"), _hide(compiler.parent.parent)),
        link_flags=(*link, *cxx.words("LDFLAGS")),
    )


def _hide(folder: Path) -> str:
    """Return the flag that keeps a folder's path out of the binaries."""
    return f"-ffile-prefix-map={folder}{os.sep}="


def _write_link_files(compiler: Path, folder: Path) -> None:
    # Some builds of conda's gcc write their own folder into every binary's search path.
    specs = process.run([compiler, "-dumpspecs"]).check("reading gcc's specs")
    (command,) = re.findall(r"^\*link_command:\n((?:.+\n)+)", specs, re.MULTILINE)
    plain = re.sub(r"%\{!static:-rpath [^}]*\}", "", command)
    (folder / "specs").write_text(f"*link_command:\n{plain}\n", encoding="utf-8")

    # As in Red Hat's toolsets: functions come from the old shared library where it has them, and
    # the few newer ones are linked in statically.
    old = conda.environment([OLD_LIBSTDCXX]) / "lib" / "libstdc++.so.6"
    shutil.copyfile(old, folder / old.name)
    script = f"INPUT({old.name} -l:libstdc++.a)\n"
    (folder / "libstdc++.so").write_text(script, encoding="utf-8")
