"""Runs a whole benchmark: refuses what cannot work, starts the contenders, and races them."""

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from tfsmith import progress, releases
from tfsmith.bench import builds, checks, children, memory, rounds, saved_model
from tfsmith.bench.answers import Started
from tfsmith.bench.report import BenchReport, Result, Yardstick
from tfsmith.bench.request import BenchRequest
from tfsmith.bench.rounds import Contender
from tfsmith.host import cpus, pythons, resources
from tfsmith.installs import Installation, read_library
from tfsmith.models.check import verdict
from tfsmith.ops import installations
from tfsmith.problems import Diagnosis, TfsmithError

OLDEST = (1, 15)
NUMPY = "NumPy"
_OWN_PYTHON = Path(sys.executable)
_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def run(request: BenchRequest) -> BenchReport:
    """Return the timings. Raises TfsmithError, unless some workload had already finished."""
    threads, room = _threads(), memory.room(request)
    model = saved_model.workload(request.model, request) if request.model else None
    work = memory.fit(request, model, room, threads)
    installs = _installations(request)
    needs = [_libraries(request, install) for install in installs]
    warnings = [warning for _, its in needs for warning in its]
    results: list[Result] = []
    failure: tuple[Diagnosis, ...] = ()

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tfsmith-")))
        with progress.step("Start TensorFlow"):
            order = {"threads": threads, "gpu": room.on_gpu, "gpu_share": room.gpu_share}
            orders = [{**order, "libraries": libraries} for libraries, _ in needs]
            yardstick = any(one.yardstick for one in work)
            env = _environment(threads, room.on_gpu)
            everyone = _start(stack, installs, orders, yardstick, scratch, env)
            flows = [one for one in everyone if one.traced]
            logs = [one.child.log() for one in flows]
            if room.on_gpu:
                for one, install, log in zip(flows, installs, logs, strict=True):
                    checks.gpu(one.child.name, one.started, install, log)
                # Only now is it known which of several GPUs the builds took.
                granted = min(one.started.gpu_memory for one in flows)
                work = memory.fit(request, model, replace(room, gpu=granted), threads)
        try:
            for each in work:
                entrants = everyone if each.yardstick else flows
                result, cautions = rounds.race(each, entrants, request, scratch)
                results.append(result)
                warnings += cautions
        except TfsmithError as error:
            if not results:
                raise
            failure = error.diagnoses

    cpu, numpy, python = cpus.current(), everyone[-1].started, installs[0].python
    described = [
        builds.describe(one.child.name, install, one.started, log, cpu.features, one.prepared)
        for one, install, log in zip(flows, installs, logs, strict=True)
    ]
    return BenchReport(
        device=request.device,
        cpu=cpu.name,
        threads=threads,
        builds=tuple(described),
        numpy=Yardstick(python, numpy.version, numpy.blas) if yardstick and python else None,
        results=tuple(results),
        warnings=tuple(dict.fromkeys(warnings)),
        diagnoses=failure,
    )


def _installations(request: BenchRequest) -> list[Installation]:
    """Return a build for each one named. One that is named twice runs twice, to show the noise."""
    for release in request.releases:
        releases.resolve(release)  # a misspelt one is refused before any download
    if request.runtimes and not find_spec("numpy"):
        raise TfsmithError.of("bench-needs-numpy", fix=pythons.pip(_OWN_PYTHON, "install", "numpy"))
    named = {
        "runtimes": [read_library(path) for path in request.runtimes],
        "pythons": [found for one in request.pythons for found in installations.named([one], ())],
        "releases": [found for one in request.releases for found in installations.named((), [one])],
    }
    installs = [found for kind in request.order for found in named[kind]] or installations.default(
        ()
    )
    for install in installs:
        if install.release < OLDEST:
            raise TfsmithError.of("bench-release-too-old", release=install.version)
        if request.runtimes and not install.cc:
            raise TfsmithError.of("bench-needs-c-api", release=install.version)
    return installs


def _libraries(
    request: BenchRequest, install: Installation
) -> tuple[list[Path], tuple[Diagnosis, ...]]:
    """Return the op libraries that the model needs in one build, and warnings."""
    if not request.model:
        return [], ()
    report = verdict.check([request.model], install, request.ops, request.tags)
    if report.diagnoses:
        raise TfsmithError(*report.diagnoses)
    return [library.absolute() for library in report.libraries], report.warnings


def _threads() -> int:
    asked = os.environ.get("TF_NUM_INTRAOP_THREADS", "").strip()
    return (int(asked) if asked.isdecimal() else 0) or resources.cores()


def _environment(threads: int, on_gpu: bool) -> dict[str, str]:
    # Left alone, a thread pool takes every core of the machine, whatever a container's quota.
    limits = dict.fromkeys(_POOLS, str(threads)) if threads != os.cpu_count() else {}
    return {**limits, **os.environ, **({} if on_gpu else {"CUDA_VISIBLE_DEVICES": "-1"})}


def _start(
    stack: ExitStack,
    installs: Sequence[Installation],
    orders: Sequence[Mapping[str, object]],
    yardstick: bool,
    scratch: Path,
    env: dict[str, str],
) -> list[Contender]:
    """Start every build side by side, and the first one's NumPy if it is the yardstick."""
    started = []
    by_c_api = any(install.standalone for install in installs)
    kind: children.Kind = "library" if by_c_api else "tensorflow"
    for number, (install, order) in enumerate(zip(installs, orders, strict=True), 1):
        python = _OWN_PYTHON if by_c_api else install.python
        assert python
        name, folder = f"[{number}] {install.version}", scratch / str(number)
        child = stack.enter_context(children.start(name, python, kind, folder, env))
        child.send("start", {**order, "runtime": install.cc}, "starting")
        started.append(child)
    if yardstick and (python := installs[0].python):
        child = stack.enter_context(children.start(NUMPY, python, "numpy", scratch / "numpy", env))
        child.send("start", {}, "starting")
        started.append(child)
    return [Contender(child, child.receive(Started), child.name != NUMPY) for child in started]
