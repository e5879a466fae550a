"""Prints called.bzl: the XNNPACK micro-kernels that TensorFlow Lite's code can reach.

Run it when XNNPACK's pin or settings.bzl changes. It needs lld:

    python scripts/xnnpack_kernels.py > called.bzl
    mv called.bzl src/tfsmith/source/routes/debian/repositories/XNNPACK/tfsmith/

For each machine it compiles XNNPACK without any micro-kernel, and links what TensorFlow Lite
names. The kernels that the code which it keeps refers to are those that the library can call.
"""

import re
import runpy
import subprocess
import tempfile
from pathlib import Path

from tfsmith.source import prepare
from tfsmith.source.request import BuildRequest
from tfsmith.source.running import stages
from tfsmith.source.selective import FILES


def used_by_lite(tree):
    delegate = tree / "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.cc"
    files = [delegate, *FILES.glob("lite/*.h")]
    return {name for f in files for name in re.findall(r"\bxnn_\w+(?=\()", f.read_text("latin-1"))}


def referenced(xnnpack, settings, machine, compiler, roots):
    includes = [xnnpack / "src", *xnnpack.parent.glob("*/include")]
    defines = settings["DEFINES"][machine]
    parts = {"CONFIG_SOURCES": defines, "OPERATOR_SOURCES": defines + settings["OPERATOR_DEFINES"]}
    with tempfile.TemporaryDirectory() as folder:
        objects = []
        for part, names in parts.items():
            flags = ["-c", "-w", "-Og", "-fPIC", "-DNDEBUG", "-ffunction-sections"]
            flags += ["-fdata-sections", *(f"-D{n}" for n in names), *(f"-I{i}" for i in includes)]
            sources = {found for pattern in settings[part] for found in xnnpack.glob(pattern)}
            for source in sources - {xnnpack / name for name in settings["REPAIRED"]}:
                objects.append(f"{folder}/{len(objects)}.o")
                subprocess.run([compiler, *flags, source, "-o", objects[-1]], check=True)
        kept = f"{folder}/kept.o"
        link = ["ld.lld", "-r", "--gc-sections", *(f"-u{name}" for name in roots)]
        subprocess.run([*link, *objects, "-o", kept], check=True)
        relocations = subprocess.check_output(["readelf", "-rW", kept], text=True)
    return set(re.findall(r" (xnn_\w+)", relocations))


def called(xnnpack, family, symbols):
    lists = runpy.run_path(str(xnnpack / f"gen/{family}_microkernels.bzl"))
    files = [file for name, listed in lists.items() if "PROD_" in name for file in listed]
    defined = re.compile(r"^(?:void|BEGIN_FUNCTION) (xnn_\w+)", re.MULTILINE)
    return [f for f in files if symbols & set(defined.findall((xnnpack / f).read_text()))]


print('"""The micro-kernels to compile. scripts/xnnpack_kernels.py writes this file."""\n')
print("CALLED = {")
for machine in ("x86_64", "aarch64", "armv7"):
    cross = None if machine == "x86_64" else f"linux/{machine}"
    plan = prepare.plan_from_tree(BuildRequest("2.14.1", "lite", "debian", cross=cross))
    with stages.prepared(plan):
        pass  # it has laid out XNNPACK and the compiler
    flag = next(flag for flag in plan.bazel.loading if "=XNNPACK=" in flag)
    xnnpack = Path(stages.resolve_placeholders(flag.split("=", 2)[2]))
    settings = runpy.run_path(str(xnnpack / "tfsmith/settings.bzl"))
    roots = sorted(used_by_lite(Path(stages.resolve_placeholders(plan.source_tree))))
    compiler = next(step.argv[0] for step in plan.building[-1].steps if hasattr(step, "argv"))
    symbols = referenced(xnnpack, settings, machine, stages.resolve_placeholders(compiler), roots)
    print(f'    "{machine}": {{')
    for family in settings["FAMILIES"][machine]:
        if files := called(xnnpack, family, symbols):
            print(f'        "{family}": [')
            print("".join(f'            "{f.removeprefix("src/")}",\n' for f in files), end="")
            print("        ],")
    print("    },")
print("}")
