"""Keeps a number of workers serving the same models."""

import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from tfsmith import progress
from tfsmith.problems import TfsmithError, diagnose
from tfsmith.runtime.capi import Code
from tfsmith.serving.options import Options
from tfsmith.serving.supervisor.children import Child, Launcher, Lost
from tfsmith.serving.supervisor.ports import Ports
from tfsmith.serving.supervisor.versions import is_intact
from tfsmith.serving.worker_protocol import (
    DRAIN_SECONDS,
    Failure,
    Listen,
    Listing,
    Load,
    Publish,
    Version,
    WorkerReply,
)

MAX_PAUSE_SECONDS = 30

Notes = dict[Version, tuple[str, ...]]  # what the workers have to say of each version


class Lineup(msgspec.Struct, frozen=True):
    """All that a worker has loaded, and whether it passes its readiness checks."""

    libraries: tuple[Path, ...] = ()
    listings: tuple[Listing, ...] = ()
    ready: bool = False

    @property
    def versions(self) -> list[Version]:
        """Every version of every model."""
        return [version for listing in self.listings for version in listing.versions]


class Unfit(Exception):
    """A version that cannot be served, and why."""

    def __init__(self, version: Version, error: TfsmithError, code: int) -> None:
        self.version = version
        self.error = error
        self.code = code


class Pool:
    """The workers. One thread calls its methods; a thread for each worker replaces it if lost.

    `on_stranded` is called, in such a thread, when `stranded` is set.
    """

    def __init__(
        self, options: Options, launcher: Launcher, ports: Ports, on_stranded: Callable[[], None]
    ) -> None:
        self.lineup = Lineup()
        self.started = False
        self._on_stranded = on_stranded
        self.stranded: Unfit | None = None
        """Set when no worker is left, and a new one cannot load the lineup."""
        self._options = options
        self._launcher = launcher
        self._ports = ports
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._members: list[Child] = []
        self._generation = 0  # counts the renewals
        # These load the runtime while the supervisor checks the models.
        self._early = [launcher.start() for _ in range(options.workers)]

    def renew(self, lineup: Lineup) -> Notes:
        """Serve `lineup` from fresh workers, then drain the old ones. Raises Unfit."""
        fresh = self._fresh_workers()
        self._answer_health_checks(fresh)
        try:
            notes = _load(fresh, lineup.libraries, lineup.versions)
        except Unfit:
            for child in fresh:
                child.kill()
            raise
        with self._lock:
            self._ports.open()
            all_published = _publish(fresh, lineup)
            if not all_published and not self.started:
                raise TfsmithError.of("worker-lost", how="could not open its ports")
            old = self._members
            self._members = fresh
            self.lineup = lineup
            self.stranded = None
            self.started = True
            self._generation += 1
            for child in fresh:
                keep = progress.inheriting(self._keep)
                threading.Thread(target=keep, args=(child, self._generation), daemon=True).start()
        for child in old:
            child.dismiss()
        return notes

    def change(self, lineup: Lineup) -> Notes:
        """Serve `lineup` from the present workers, all of them or none. Raises Unfit."""
        new = [version for version in lineup.versions if version not in self.lineup.versions]
        notes: Notes = {}
        if new:
            # A version that crashes as it loads or warms up must not take requests with it.
            trial = self._launcher.start(listens=False)
            try:
                notes = _load([trial], lineup.libraries, new)
            finally:
                trial.kill()
        try:
            _load(list(self._members), lineup.libraries, new)
            with self._lock:
                _load(self._members, lineup.libraries, new)  # for one that has joined meanwhile
                _publish(self._members, lineup)
                self.lineup = lineup
        except Unfit:
            with self._lock:
                _publish(self._members, self.lineup)
            raise
        return notes

    def stop(self) -> None:
        """Return once all workers have answered their requests and ended."""
        self._stopping.set()
        children = self._launcher.close()
        try:
            self._ports.close()
            for child in children:
                child.dismiss()
            if self.started:
                _wait_for_exits(children, DRAIN_SECONDS + 2)
        finally:
            for child in children:
                child.kill()

    def _fresh_workers(self) -> list[Child]:
        fresh = [child for child in self._early if child.is_running()]
        while len(fresh) < self._options.workers:
            fresh.append(self._launcher.start())
        self._early = []
        return fresh

    def _keep(self, child: Child | None, generation: int) -> None:
        """Replace a worker each time that it is lost, until its generation is over."""
        while child:
            how = child.watch(self._options.limits.timeout)
            with self._lock:
                if not self._wanted(generation):
                    return
                self._members.remove(child)
            progress.warn(diagnose("worker-lost", how=how))
            child = self._replace(generation)

    def _replace(self, generation: int) -> Child | None:
        """Return a new worker that has joined the pool, or None once none is wanted."""
        pause = 0.5
        while self._wanted(generation):
            try:
                child = self._launcher.start(replaces_lost=True)
                if self._try_to_join(child, generation):
                    return child
                child.kill()
            except Lost:
                return None
            except OSError as error:
                progress.warn(diagnose("worker-lost", how=f"could not be started: {error}"))
            self._stopping.wait(pause)
            pause = min(2 * pause, MAX_PAUSE_SECONDS)
        return None

    def _try_to_join(self, child: Child, generation: int) -> bool:
        try:
            return self._join(child, generation)
        except Unfit as unfit:
            if self._wanted(generation):
                progress.warn(unfit.error.diagnoses[0])
                self.stranded = None if self._members else unfit
                self._on_stranded()
            return False

    def _join(self, child: Child, generation: int) -> bool:
        for version in self.lineup.versions:
            if not is_intact(version):
                reason = "its files have changed since they were checked"
                raise _unfit(version, reason, Code.ABORTED)
        self._answer_health_checks([child])
        _load([child], self.lineup.libraries, self.lineup.versions)
        with self._lock:
            _load([child], self.lineup.libraries, self.lineup.versions)  # it may have changed
            if not (self._wanted(generation) and _publish([child], self.lineup)):
                return False
            self._members.append(child)
            self.stranded = None
        return True

    def _answer_health_checks(self, loading: Sequence[Child]) -> None:
        """Have loading workers listen at once if no other is left.

        A liveness check would otherwise wait for the models to load.
        """
        if self.started and not self._members:
            for child in loading:
                child.tell(Listen())

    def _wanted(self, generation: int) -> bool:
        return generation == self._generation and not self._stopping.is_set()


def _load(children: Sequence[Child], libraries: tuple[Path, ...], versions: list[Version]) -> Notes:
    """Have all the workers load each version, side by side. Raises Unfit."""
    notes = {}
    for version in versions:
        for child in children:
            child.tell(Load(libraries, version))
        # Every reply is read before a failure is raised, so that each channel stays in step.
        replies = [_reply_to_load(child) for child in children]
        for reply in replies:
            if reply.failure:
                raise _unfit(version, reply.failure.message, reply.failure.code)
            notes[version] = reply.notes
    return notes


def _reply_to_load(child: Child) -> WorkerReply:
    try:
        return child.outcome()
    except Lost as how:
        return WorkerReply(Failure(Code.INTERNAL, f"the worker {how} as it loaded or warmed up"))


def _wait_for_exits(children: Sequence[Child], seconds: float) -> None:
    end = time.monotonic() + seconds
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(max(end - time.monotonic(), 0))


def _unfit(version: Version, reason: str, code: int) -> Unfit:
    error = TfsmithError.of("model-not-loaded", reason.splitlines(), path=version.location)
    return Unfit(version, error, code)


def _publish(children: Sequence[Child], lineup: Lineup) -> bool:
    """Have the workers serve `lineup`, and return whether all of them do.

    One that fails is ended, so that it is replaced.
    """
    for child in children:
        child.tell(Publish(lineup.listings, lineup.ready))
    done = 0
    for child in children:
        with suppress(Lost):
            if child.outcome().failure:
                child.kill()
            else:
                done += 1
    return done == len(children)
