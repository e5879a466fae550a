"""Runs stages, skipping those whose work still stands."""

import glob
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from tfsmith import cache, disk, process, progress
from tfsmith.credentials import Login, join
from tfsmith.problems import TfsmithError
from tfsmith.source import routes, steps
from tfsmith.source.plan import Plan
from tfsmith.source.routes.upstream import Route
from tfsmith.source.running import actions, distdirs
from tfsmith.source.steps import Stage, T
from tfsmith.toolchain import bazel

S = TypeVar("S", bound=steps.Step)
Perform = Callable[[steps.Step, Path], process.Finished | None]


def resolve_placeholders(value: T) -> T:
    """Return a part of a plan with this machine's values for its placeholders."""
    values = {steps.CACHE: cache.root().as_posix(), steps.PATH: os.environ.get("PATH", os.defpath)}
    return steps.fill(value, values)


def provide(stage: Stage, route: Route | None = None) -> Path:
    """Return the cache entry that a stage fills, running it if no process has yet."""
    kind, name = str(stage.entry).split("/")

    def make(folder: Path) -> None:
        log = folder.with_name(f"{name}.log")
        with progress.step(stage.title) if stage.steps else nullcontext():
            try:
                known = route.logins() if route else ()
                opened = tuple(
                    with_logins(step, known) for step in resolve_placeholders(stage.steps)
                )
                _perform(replace(stage, steps=opened), log)
            except TfsmithError as error:
                raise route.download_error(error) if route else error from None
        log.unlink(missing_ok=True)

    return cache.obtain(kind, name, make)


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
        distdirs.fill_repository_cache(
            Path(resolve_placeholders(plan.bazel.downloads)),
            Path(resolve_placeholders(plan.source_tree)),
            folders,
        )
    with cache.workspace(*plan.entry.split("/")) as folder:
        try:
            for stage in plan.preparations:
                run(stage, folder)
            yield folder
        except TfsmithError:
            raise
        except BaseException:
            bazel.stop_server(Path(resolve_placeholders(plan.bazel.output_base)))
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
        if (finished := perform(step, log)) and isinstance(step, steps.Run):
            if finished.status:
                raise finished.error(f'"{stage.title}"', Path(step.log or log))
            said = finished.output.strip().rpartition("\n")[2]
    return said


def _signature(stage: Stage) -> str:
    paths = [found for pattern in stage.watch or () for found in _matches(pattern)]
    for step in stage.steps:
        if isinstance(step, steps.Collect):
            paths += map(str, actions.results(step))
    return cache.key(_without_path(stage), [stat for path in paths for stat in _stats(path)])


def _without_path(stage: Stage) -> str:
    """Another terminal's PATH is no reason to configure again."""
    return repr(stage.steps).replace(repr(os.environ.get("PATH", os.defpath))[1:-1], "")


def _matches(pattern: str) -> list[str]:
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))


def _stats(path: str) -> Iterator[tuple[bytes, int, int]]:
    """A folder counts whole, unless its name ends in a slash: then only its listing does."""
    files = [path]
    if os.path.isdir(path) and not path.endswith("/"):
        walk = os.walk(path)
        files = sorted(os.path.join(parent, name) for parent, _, names in walk for name in names)
    for file in filter(os.path.exists, files):
        stat = os.stat(file)
        yield os.fsencode(file), stat.st_size, stat.st_mtime_ns
