"""Compares a library built with `--for` with the stock runtime, on the user's own models."""

import os
import re
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tfsmith import disk, installs, process, progress
from tfsmith.problems import Diagnosis, TfsmithError, diagnose, quoted
from tfsmith.source.plan import Plan, Runtime
from tfsmith.source.running import actions, stages
from tfsmith.toolchain import pythons, tensorflows

SCRIPT = Path(__file__).with_name("compare_script.py")


class Figures(msgspec.Struct, frozen=True):
    """The time to the first answer, the median of later calls, and the peak memory in bytes."""

    start_seconds: float
    call_seconds: float
    memory: int | None


class ModelRun(msgspec.Struct, frozen=True):
    """One signature of one model. It was compared unless it was `skipped`, or has a `failure`.

    `difference` and `tolerance` are shares of an output's largest value. `built` is left out
    under an emulator, whose times mean nothing.
    """

    model: str
    signature: str
    skipped: str | None = None
    failure: str | None = None
    difference: float = 0.0
    tolerance: float = 0.0
    delegated: bool = False
    delegate_failed: bool = False
    built: Figures | None = None
    stock: Figures | None = None


class Stock(msgspec.Struct, frozen=True):
    """The stock runtime: its name, its interpreter, and the libraries that it runs a model with."""

    name: str
    python: Path
    libraries: tuple[Path, ...]


class Comparison(msgspec.Struct, frozen=True):
    """The sizes, in bytes, of the built and the stock libraries, and each model's run."""

    stock: str
    size: int
    stock_size: int
    runs: tuple[ModelRun, ...]

    def warnings(self) -> list[Diagnosis]:
        """Return a warning for each model that could not be compared, or that XNNPACK failed on."""
        failed = [run for run in self.runs if run.delegate_failed]
        return [diagnose("delegate-failed", what=_named(run)) for run in failed] + [
            diagnose("model-not-compared", [run.skipped], what=_named(run))
            for run in self.runs
            if run.skipped
        ]


def provision(plan: Plan, runtime: Runtime) -> Stock:
    """Return the stock runtime, from PyPI or the cache. Raises TfsmithError."""
    if not runtime.stock:
        python = tensorflows.provision(plan.release.version).path
        folder = installs.find(python).package
        libraries = (folder / "libtensorflow_cc.so.2", folder / "libtensorflow_framework.so.2")
        return Stock(f"TensorFlow {plan.release.version}", python, libraries)
    python = pythons.environment(pythons.resolve(None), [runtime.stock]).path
    found = python.parents[1].glob("lib/*/site-packages/ai_edge_litert/libpywrap_litert_common.so")
    return Stock(runtime.stock.replace("==", " "), python, tuple(found))


def compare(plan: Plan, runtime: Runtime, stock: Stock) -> Comparison:
    """Run every model both ways. Raises TfsmithError if the library fails or answers otherwise."""
    runtime = stages.resolve_placeholders(runtime)
    folder = Path(runtime.link.cwd, "comparison")
    disk.remove_tree(folder)
    folder.mkdir()
    job = {
        "models": runtime.selection.models,
        "built": runtime.runner,
        "stock": None if runtime.stock else [_stock_runner(runtime, stock, folder)],
        "half": any("float16" in kernel for kernel in runtime.selection.kernels),
    }
    (folder / "job.json").write_bytes(msgspec.json.encode(job))
    with progress.step(f"Compare the answers with {stock.name}'s"):
        argv = [str(stock.python), "-I", str(SCRIPT), "job.json", "answer.json"]
        env = {"TF_CPP_MIN_LOG_LEVEL": "2"} | dict(os.environ)
        env["OP_LIBRARIES"] = "\n".join(runtime.selection.op_libraries)
        process.run(argv, env=env, cwd=folder).check("comparing with the stock runtime")
    runs = msgspec.json.decode((folder / "answer.json").read_bytes(), type=tuple[ModelRun, ...])
    for run in runs:
        if run.failure:
            evidence = quoted(run.failure)[-8:]
            raise TfsmithError(diagnose("model-fails-on-result", evidence, what=_named(run)))
        if run.difference > run.tolerance:
            shares = {"found": f"{run.difference:.2%}", "allowed": f"{run.tolerance:.2%}"}
            raise TfsmithError.of("answers-differ", (), None, what=_named(run), **shares)
    if plan.emulated:
        runs = tuple(replace(run, built=None, stock=None) for run in runs)
    files = (
        file
        for file in Path(stages.resolve_placeholders(plan.product), "lib").rglob("*")
        if file.is_file()
    )
    size = sum(file.stat().st_size for file in files if not file.is_symlink())
    return Comparison(stock.name, size, sum(f.stat().st_size for f in stock.libraries), runs)


def _stock_runner(runtime: Runtime, stock: Stock, folder: Path) -> str:
    """Links the same C program with the wheel's libraries."""
    compiling = [word for word in runtime.link.argv if not re.match("-[Ll]|-Wl,-rpath,", word)]
    program, place = str(folder / "stock"), stock.libraries[0].parent
    compiling[compiling.index("-o") + 1] = program
    argv = (*compiling, "-DLOADS_OPS", *map(str, stock.libraries), f"-Wl,-rpath,{place}")
    linked = actions.run(replace(runtime.link, argv=argv), folder / "link.log")
    linked.check("linking with the stock runtime")
    return program


def _named(run: ModelRun) -> str:
    return f"{run.model} ({run.signature})" if run.signature else run.model
