"""Each family of XNNPACK's kernels that this machine can run, as gcc and as clang compile it.

Both libraries are linked with a few lines that hide the processor's newer features, so that XNNPACK
picks an older family. Each model spends its time in one kind of kernel. A row gives each compiler's
time as a multiple of the better one's.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from lite import LIBRARY, Runner, differs, litert
from measure import report
from runtime_builds import build, models, print_cpu

from tfsmith.host import cpus
from tfsmith.source import prepare
from tfsmith.source.request import BuildRequest
from tfsmith.source.running import stages

ROUNDS, LIMIT = 12, 1.1
TOLERANCE = {"float": 1e-4, "int8": 0.02}
COMPILERS = {"clang": [], "gcc": ["--compiler", shutil.which("gcc")]}
# Each family, oldest first, with the feature that it needs and cpuinfo's names for what it adds.
FAMILIES = {
    "sse2": ("sse2", []),
    "ssse3": ("ssse3", ["ssse3"]),
    "sse41": ("sse4_1", ["sse4_1"]),
    "avx": ("avx", ["avx"]),
    "fma3": ("fma", ["f16c", "fma3"]),
    "avx2": ("avx2", ["avx2"]),
    "avxvnni": ("avx_vnni", ["avxvnni"]),
    "avx512skx": ("avx512bw", ["avx512f", "avx512bw"]),
    "avx512vnni": ("avx512_vnni", ["avx512vbmi", "avx512vnni"]),
    "avx512amx": ("amx_int8", ["amx_int8", "avx512fp16"]),
}
HIDER = """
#include <cpuinfo.h>
#include <stdlib.h>
#include <string.h>
bool __real_cpuinfo_initialize(void);
bool __wrap_cpuinfo_initialize(void) {
  const char* hidden = getenv("HIDDEN");
  bool done = __real_cpuinfo_initialize();
  %s
  return done;
}
"""


def hider(work):
    """Return the flags that link it in."""
    plan = prepare.plan_from_tree(BuildRequest("2.14.1", "lite", "debian"))
    for stage in plan.provisions:
        stages.provide(stage)
    flag = next(flag for flag in plan.bazel.loading if "=cpuinfo=" in flag)
    include = Path(stages.resolve_placeholders(flag.split("=", 2)[2]), "include")
    names = [name for _, added in FAMILIES.values() for name in added]
    lines = [f'if (hidden && strstr(hidden, " {n} ")) cpuinfo_isa.{n} = false;' for n in names]
    argv = ["gcc", "-c", "-fPIC", f"-I{include}", "-xc", "-", "-o", work / "hider.o"]
    subprocess.run(argv, input=HIDER % "\n".join(lines), text=True, check=True)
    return ["--", "--linkopt=-Wl,--wrap=cpuinfo_initialize", f"--linkopt={work}/hider.o"]


def times(python, libraries, model):
    """Return each compiler's time, as the median over the rounds."""
    with (
        Runner(python, libraries[0], model, 1) as clang,
        Runner(python, libraries[1], model, 1) as gcc,
    ):
        if differs(gcc.answer, clang.answer) > TOLERANCE[model.stem.rpartition("_")[2]]:
            sys.exit(f"the two compilers' libraries answer {model.name} differently")
        rounds = [(clang.time(), gcc.time()) for _ in range(ROUNDS)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def main(work):
    print_cpu()
    files, flags = sorted(models("kernels").glob("*.tflite")), hider(work)
    for name, options in COMPILERS.items():
        build(work / name, "lite", *options, *flags, models=files)
    libraries = [work / name / LIBRARY for name in COMPILERS]
    python = litert()[1]
    for number, (family, (feature, _)) in enumerate(FAMILIES.items()):
        if feature not in cpus.current().features:
            continue
        newer = [name for _, added in list(FAMILIES.values())[number + 1 :] for name in added]
        os.environ["HIDDEN"] = f" {' '.join(newer)} "
        for model in files:
            clang, gcc = times(python, libraries, model)
            best = min(clang, gcc)
            figure = f"clang {clang / best:.2f}, gcc {gcc / best:.2f} ({best * 1e6:.0f} µs)"
            report(f"{family}, {model.stem}", figure, f"{LIMIT} for clang", clang <= LIMIT * best)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
