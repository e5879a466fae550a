"""Runs a server from start to end."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

import msgspec

from tfsmith import progress
from tfsmith.models.runtimes import Runtimes
from tfsmith.problems import TfsmithError
from tfsmith.runtime.capi import Code
from tfsmith.serving import extra
from tfsmith.serving.options import Options, Source, Watch
from tfsmith.serving.supervisor import checks, versions, ways
from tfsmith.serving.supervisor.children import Launcher
from tfsmith.serving.supervisor.config_file import ConfigFile
from tfsmith.serving.supervisor.pool import Pool
from tfsmith.serving.supervisor.ports import Ports
from tfsmith.serving.worker_protocol import DOWNLOADS, Failure, Reload, WorkerReply

if TYPE_CHECKING:
    from tfsmith.installs import Installation
    from tfsmith.serving.supervisor.rollout import Rollout

TICK_SECONDS = 1
_FINE_FOR_LITE = ("tensorflow-not-installed", "not-a-runtime-library")


# What wakes the supervisor early: a client's config with a queue for the answer, or else None.
Inbox = SimpleQueue[tuple[Reload, SimpleQueue[WorkerReply]] | None]


class Running(msgspec.Struct, frozen=True):
    """A server that has started: its addresses as `host:port`, and each model's versions."""

    rest: str | None
    grpc: str | None
    models: dict[str, list[int]]


def preflight(options: Options) -> None:
    """Raise TfsmithError for what is wrong whichever TensorFlow serves."""
    extra.require()
    for source in options.sources:
        _require_versions(source, may_wait=options.wait_for_models)
    if options.ops:
        from tfsmith.ops import project

        project.require_ops(options.ops)


def _require_versions(source: Source, *, may_wait: bool) -> None:
    """Raise TfsmithError for a local model with no version, unless one can still arrive."""
    path = source.path
    if not isinstance(path, Path) or versions.folders(source) or versions.is_empty(path):
        return
    if path.exists():
        from tfsmith import models

        models.require_saved_model(path)
    if path.is_file() or not may_wait:
        raise versions.no_versions(source)


def serve(options: Options, runtimes: Runtimes, on_ready: Callable[[Running], None]) -> None:
    """Serve until interrupted, then drain. Raises TfsmithError if it cannot start."""
    first = ways.at_start(options)
    options = ways.with_tunings(options, first)
    install = _tensorflow_for(first, runtimes)
    inbox: Inbox = SimpleQueue()

    def on_reload(reload: Reload) -> WorkerReply:
        answer: SimpleQueue[WorkerReply] = SimpleQueue()
        inbox.put((reload, answer))
        return answer.get()

    ports = Ports(options)
    with tempfile.TemporaryDirectory(prefix="tfsmith-serve-") as scratch:
        library = install.cc if install else None
        launcher = Launcher(options, library, ports, Path(scratch), on_reload)
        pool = Pool(options, launcher, ports, lambda: inbox.put(None))
        try:
            rollout = _rollout(options, runtimes, install, pool, Path(scratch))
            rollout.begin()
            on_ready(_running(ports, pool))
            _supervise(options, rollout, pool, inbox)
        except KeyboardInterrupt:
            if not pool.started:
                raise
            progress.note("Finishing the requests in flight")
        finally:
            pool.stop()


def _tensorflow_for(first: Sequence[ways.Choice], runtimes: Runtimes) -> "Installation | None":
    """Return the TensorFlow that the first versions need, or may need. Raises TfsmithError."""
    if first and all(choice.is_lite for choice in first):
        return None
    try:
        return checks.tensorflow(runtimes)
    except TfsmithError as error:
        may_be_for_lite = error.diagnoses[0].id in _FINE_FOR_LITE
        if first or not may_be_for_lite:
            raise
        return None


def _rollout(
    options: Options, runtimes: Runtimes, install: "Installation | None", pool: Pool, scratch: Path
) -> "Rollout":
    # Imported here, so that the workers start meanwhile.
    from tfsmith.serving.supervisor.loading import Loader
    from tfsmith.serving.supervisor.places import Places
    from tfsmith.serving.supervisor.rollout import Rollout

    places = Places(scratch / DOWNLOADS)
    pool.is_intact = places.is_intact
    packages = install.site_packages if install else None
    loader = Loader(options, runtimes, pool, places, scratch, packages)
    return Rollout(options, pool, places, loader)


def _supervise(options: Options, rollout: "Rollout", pool: Pool, inbox: Inbox) -> None:
    """Apply clients' configs, and follow the config file and the folders, until interrupted."""
    watch = options.watch
    config = ConfigFile(options)
    complaints: dict[str, str] = {}
    while True:
        with suppress(Empty):
            request = inbox.get(timeout=_pause(watch, hurry=rollout.is_waiting))
            if request:
                reload, answer = request
                answer.put(_reload(options, rollout, reload))
                continue

        before = (rollout.sources, rollout.config_is_bad)
        if config.is_due():
            with _surviving("config", complaints):
                rollout.sources = config.read(rollout.sources)
            rollout.config_is_bad = "config" in complaints
        config_has_changed = before != (rollout.sources, rollout.config_is_bad)
        if watch.folders or pool.stranded or config_has_changed or rollout.is_waiting:
            with _surviving("update", complaints):
                rollout.update()


def _pause(watch: Watch, *, hurry: bool) -> float:
    """Return the seconds until the next look."""
    limits = [watch.folders or TICK_SECONDS]
    if watch.config:
        limits.append(watch.config)
    if hurry:
        limits.append(TICK_SECONDS)
    return min(limits)


def _reload(options: Options, rollout: "Rollout", reload: Reload) -> WorkerReply:
    from tfsmith.serving.supervisor import reloads

    try:
        rollout.reload(reloads.sources(reload.config, options.reload_roots))
    except TfsmithError as error:
        progress.note("A client's new config was refused")
        progress.warn(error.diagnoses[0])
        return WorkerReply(reloads.failure(error))
    except Exception as error:  # whatever a client sends, the present models go on
        progress.note(f"A client's new config could not be applied: {error!r}")
        return WorkerReply(Failure(Code.INTERNAL, "the server failed; its log says why"))
    progress.note("Applied a client's new config")
    return WorkerReply()


@contextmanager
def _surviving(job: str, complaints: dict[str, str]) -> Iterator[None]:
    """Report any error in the block and go on, so that the present models stay served.

    `complaints` holds each job's last error, which is not reported twice in a row.
    """
    last = complaints.pop(job, None)
    try:
        yield
    except Exception as error:
        complaints[job] = str(error)
        if str(error) == last:
            return
        if isinstance(error, TfsmithError):
            progress.warn(error.diagnoses[0])
        else:
            progress.note(f"The models could not be updated: {error!r}")


def _running(ports: Ports, pool: Pool) -> Running:
    served = {}
    for listing in pool.lineup.listings:
        served[listing.name] = [version.number for version in listing.versions]
    return Running(ports.rest_address, ports.grpc_address, served)
