"""Lets a provisioned clang use precompiled headers, without Bazel's knowing."""

from tfsmith.source.planning.builder import FILES, PlanBuilder
from tfsmith.source.steps import Write

SOURCES = FILES / "precompiled"
SCRIPT = "launcher_script.py"


def apply(builder: PlanBuilder, python: str, toolchain: str) -> None:
    """Write the launcher, and the driver that calls it, into the toolchain's folder."""
    folder = f"{builder.work}/precompiled"
    for name in (SCRIPT, "headers.txt"):
        builder.setup.append(Write(f"{folder}/{name}", _text(name)))
    builder.setup.append(Write(f"{toolchain}/clang", _text("clang"), executable=True))
    builder.launchers["precompile"] = (python, "-I", "-S", f"{folder}/{SCRIPT}")
    reason = "a source uses one only if it then preprocesses to the same lines"
    builder.choose("headers", "precompiled", reason)


def _text(name: str) -> str:
    return (SOURCES / name).read_text(encoding="utf-8")
