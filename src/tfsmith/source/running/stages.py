"""Runs stages, skipping those whose work still stands."""

import glob
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from tfsmith import cache, disk, process, progress
from tfsmith.credentials import Login, join
from tfsmith.problems import TfsmithError
from tfsmith.source import routes, steps
from tfsmith.source.plan import Plan
from tfsmith.source.routes.upstream import Route
from tfsmith.source.running import actions, distdirs
from tfsmith.source.steps import S, Stage, T
from tfsmith.toolchain import bazel

Perform = Callable[[steps.Step, Path], process.Finished | None]


def resolve_placeholders(value: T) -> T:
    """Return a part of a plan with this machine's values for its placeholders."""
    values = {steps.CACHE: cache.root().as_posix(), steps.PATH: os.environ.get("PATH", os.defpath)}
    return steps.fill(value, values)


def path_of(text: str) -> Path:
    """Return the path on this machine that one of a plan's strings names."""
    return Path(resolve_placeholders(text))


def provide(stage: Stage, route: Route | None = None) -> Path:
    """Return the cache entry that a stage fills, running it if no process has yet."""
    kind, name = str(stage.entry).split("/")

    def make(folder: Path) -> None:
        log = folder.with_name(f"{name}.log")
        if stage.steps:
            with progress.step(stage.title):
                _provision(stage, route, log)
        log.unlink(missing_ok=True)

    return cache.obtain(kind, name, make)


def _provision(stage: Stage, route: Route | None, log: Path) -> None:
    """Do a stage's steps with the route's credentials, and give a failure the route's advice."""
    stage = resolve_placeholders(stage)
    if not route:
        _perform(stage, log)
        return
    try:
        logins = route.logins()
        logged_in = tuple(with_logins(step, logins) for step in stage.steps)
        _perform(replace(stage, steps=logged_in), log)
    except TfsmithError as error:
        raise route.download_error(error) from None


def with_logins(step: S, logins: tuple[Login, ...]) -> S:
    """Return a download or a command with the credentials of its URLs, just before it runs."""
    if isinstance(step, steps.Download):
        sidecar = step.sha256_url and join(step.sha256_url, logins)
        return replace(step, urls=tuple(join(url, logins) for url in step.urls), sha256_url=sidecar)
    if isinstance(step, steps.Run):
        return replace(step, argv=tuple(join(word, logins) for word in step.argv))
    return step


@contextmanager
def prepared(plan: Plan) -> Iterator[Path]:
    """Yield the build folder, held alone, with its tools fetched and its tree configured.

    Bazel's server stays for the next build, unless the block is interrupted.
    """
    folders = plan.site.distdirs
    distdirs.adopt(plan.provisions, folders)
    for stage in plan.provisions:
        provide(stage, routes.of_plan(plan))
    if plan.bazel.downloads:
        repository_cache = path_of(plan.bazel.downloads)
        distdirs.fill_repository_cache(repository_cache, path_of(plan.source_tree), folders)
    with cache.workspace(*plan.entry.split("/")) as folder:
        try:
            for stage in plan.preparations:
                run(stage, folder)
            yield folder
        except TfsmithError:
            raise
        except BaseException:
            bazel.stop_server(path_of(plan.bazel.output_base))
            raise


def run(stage: Stage, folder: Path, perform: Perform = actions.perform) -> str:
    """Run a stage in its build folder. Returns the last line that a program of it printed."""
    stage = resolve_placeholders(stage)
    stamp = folder / "stamps" / cache.key(stage.title)
    if stage.watch is not None and stamp.exists():
        signature, _, said = stamp.read_text(encoding="utf-8").partition("\n")
        if signature == _signature(stage):
            return said
    stamp.unlink(missing_ok=True)
    log = folder / "logs" / f"{stage.title.split()[0].lower()}.log"
    log.parent.mkdir(exist_ok=True)
    log.unlink(missing_ok=True)
    with progress.step(stage.title):
        said = _perform(stage, log, perform)
    if stage.watch is not None:
        disk.write(stamp, f"{_signature(stage)}\n{said}")
    return said


def _perform(stage: Stage, log: Path, perform: Perform = actions.perform) -> str:
    said = ""
    for step in stage.steps:
        finished = perform(step, log)
        if finished and isinstance(step, steps.Run):
            if finished.status:
                raise finished.error(f'"{stage.title}"', Path(step.log or log))
            said = finished.output.strip().rpartition("\n")[2]
    return said


def _signature(stage: Stage) -> str:
    """Return a digest that changes when the stage's steps, or the files that it watches, do."""
    stamps = []
    for path in _watched(stage):
        for file in _files_in(path):
            # A watched file is often copied or linked again with the same content.
            if stamp := disk.stamp(file, may_be_linked=True):
                stamps.append((os.fsencode(file), stamp))
    return cache.key(_without_path(stage), stamps)


def _watched(stage: Stage) -> Iterator[str]:
    for pattern in stage.watch or ():
        if os.path.exists(pattern):
            yield pattern
        else:
            yield from sorted(glob.glob(pattern))
    for step in stage.steps:
        if isinstance(step, steps.Collect):
            yield from map(str, actions.results(step))


def _without_path(stage: Stage) -> str:
    """Return the steps as text, less PATH: another terminal's is no reason to configure again."""
    path = os.environ.get("PATH", os.defpath)
    escaped = repr(path)[1:-1]
    return repr(stage.steps).replace(escaped, "")


def _files_in(path: str) -> list[str]:
    """Return every file under a folder, or else the path itself.

    A folder whose name ends in a slash stands for itself, so that only its listing is watched.
    """
    if path.endswith("/") or not os.path.isdir(path):
        return [path]
    files = []
    for parent, _, names in os.walk(path):
        files += [os.path.join(parent, name) for name in names]
    return sorted(files)
