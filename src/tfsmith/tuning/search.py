"""Races each candidate against the best so far, and delivers the winner."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tfsmith import progress
from tfsmith.host import resources
from tfsmith.models.formats import tuning
from tfsmith.models.formats.tuning import Goal, Settings, Tuning
from tfsmith.models.graphs.graph import Graph
from tfsmith.models.report import ModelReport
from tfsmith.models.runtimes import Runtimes
from tfsmith.problems import TfsmithError
from tfsmith.tuning import candidates, copies, folders, races, samples, servers, subjects
from tfsmith.tuning.candidates import Change
from tfsmith.tuning.races import Load, Race
from tfsmith.tuning.report import Row, TuneReport
from tfsmith.tuning.servers import Server, Unfit
from tfsmith.tuning.subjects import Subject

CLIENTS = 16
MAX_REASON = 160


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """A model that has passed its check. `call_seconds` is the most that a call may take."""

    folder: Path
    output: Path
    goal: Goal
    checked: ModelReport
    runtimes: Runtimes
    ops: tuple[Path, ...]
    inputs: Path | None
    call_seconds: float
    scratch: Path

    @property
    def tags(self) -> tuple[str, ...]:
        """Those of the graph that is tuned."""
        return self.checked.models[0].tags


class _Entrant(NamedTuple):
    """A candidate's server, which runs until `stack` is closed."""

    name: str
    settings: Settings
    folder: Path
    server: Server
    stack: ExitStack


def run(job: Job) -> TuneReport:
    """Return what was tried, once `job.output` is written. Raises TfsmithError."""
    with ExitStack() as stack:
        try:
            search = _Search(job, stack)
        except Unfit as reason:
            raise TfsmithError.of("tune-original-fails", path=job.folder, reason=reason) from None
        search.try_all()
    with progress.step(f"Write {job.output}"):
        folders.deliver(search.best.folder, job.output)
    timed = search.subject.timed
    return TuneReport(
        model=job.folder,
        output=job.output,
        goal=job.goal,
        signature=timed.signature if timed else None,
        clients=search.clients,
        candidates=tuple(search.rows),
        settings=search.best.settings,
        gain=search.gain,
        seconds=search.seconds,
        warnings=job.checked.warnings,
    )


class _Search:
    """Starts the original, and studies it. Raises Unfit. Its servers end with `stack`."""

    def __init__(self, job: Job, stack: ExitStack) -> None:
        self.rows: list[Row] = []
        self.gain = 1.0
        self.seconds: float | None = None
        self.clients = max(CLIENTS, 2 * resources.cores()) if job.goal == "throughput" else 1
        self._job = job
        self._stack = stack
        self._copies: dict[str, Path] = {}
        with progress.step("Learn what the original answers and refuses"):
            self.best = self._start("the original", Settings())
            graph = Graph(job.folder, job.tags)
            custom_ops = list(job.checked.custom_ops)
            self.subject: Subject = subjects.study(self.best.server, graph, custom_ops, job.inputs)
            if self.subject.timed:
                self._load = Load(self.subject.timed.as_sent(), self.clients)
                self.seconds = races.warm_up(self.best.server, self._load)
        self.rows.append(Row("the original", Settings(), "baseline", 1.0))

    def try_all(self) -> None:
        """Fill in `rows`, and leave the fastest candidate that agrees in `best`."""
        job = self._job
        for change in candidates.of_engine(self.subject, job.goal, job.tags):
            self._try(change)
        fitting = resources.free_memory() // 2 // max(self.best.server.worker_bytes(), 1)
        workers = min(resources.cores(), fitting, tuning.MAX_WORKERS)
        for change in candidates.of_sharing(self.subject, job.goal, self.best.settings, workers):
            self._try(change)
        for change in candidates.of_lite_again(self.subject, job.goal, tuple(self.rows), workers):
            self._try(change)

    def _try(self, change: Change) -> None:
        settings = replace(self.best.settings, **change.values)
        obstacle = change.obstacle
        if not self.subject.timed:
            obstacle = self.subject.why_same_engine
        if obstacle:
            self.rows.append(_unfit(change, settings, obstacle))
            return
        with progress.step(f"Try {change.name}"):
            self.rows.append(self._race(change, settings))

    def _race(self, change: Change, settings: Settings) -> Row:
        loser = None
        try:
            loser = entrant = self._start(change.name, settings)
            race = races.race(self.best.server, entrant.server, self._load)
            row = Row(change.name, settings, race.verdict, self.gain * race.ratio, self._why(race))
            if race.verdict != "faster":
                return row
            if change.alters_kernels:
                progress.update("compare its answers")
                samples.compare(entrant.server, self.subject.samples)
            loser = self.best
            self.best = entrant
            self.gain *= race.ratio
            self.seconds = race.seconds
            return row
        except Unfit as reason:
            return _unfit(change, settings, str(reason))
        finally:
            if loser:
                loser.stack.close()

    def _why(self, race: Race) -> str:
        if race.verdict == "faster":
            return f"faster than {self.best.name}"
        if race.verdict == "within_noise":
            return f"within the noise of {self.best.name}"
        return f"slower than {self.best.name}" + (", and dropped early" if race.was_dropped else "")

    def _start(self, name: str, settings: Settings) -> _Entrant:
        job = self._job
        folder = job.scratch / f"candidate{len(self.rows)}"
        try:
            copy = self._copy(settings.engine)
            folders.link(job.folder, folder, copy, partial(self._tuning, settings))
        except TfsmithError as error:
            if settings == Settings():
                raise
            raise Unfit(error.diagnoses[0].summary) from None
        progress.update("start a server")
        stack = self._stack.enter_context(ExitStack())
        server = stack.enter_context(servers.running(folder, _flags(job), job.call_seconds))
        return _Entrant(name, settings, folder, server, stack)

    def _copy(self, engine: str) -> Path | None:
        job = self._job
        if engine in tuning.COPIES and engine not in self._copies:
            progress.update("convert the model")
            made = copies.make(engine, job.checked, job.runtimes.tensorflow, job.scratch)
            self._copies[engine] = made
        return self._copies.get(engine)

    def _tuning(self, settings: Settings, folder: Path) -> Tuning:
        return Tuning(
            goal=self._job.goal,
            tags=self._job.tags,
            settings=settings,
            machine=tuning.this_machine(),
            runtime=self._job.runtimes.name(is_lite=settings.engine == "lite"),
            digests=tuning.digests(folder, settings.engine),
        )


def _unfit(change: Change, settings: Settings, reason: str) -> Row:
    return Row(change.name, settings, "unfit", None, reason[:MAX_REASON])


def _flags(job: Job) -> list[str]:
    runtimes = job.runtimes
    named = {"python": runtimes.python, "tf": runtimes.tf, "runtime": runtimes.library}
    flags = [f"--{name}={os.fspath(value)}" for name, value in named.items() if value]
    flags += [f"--ops={path}" for path in job.ops]
    return [*flags, f"--saved_model_tags={','.join(job.tags)}"]
