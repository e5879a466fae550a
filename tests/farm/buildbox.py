"""Remote execution: BuildGrid schedules, and a BuildBox worker runs the host's tools."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from farm import daemons, debian, grid

SUITE = "forky"  # the first with BuildBox
PROGRAMS = ("buildbox-casd", "buildbox-worker", "buildbox-run-hosttools", "bwrap")
DATABASE = "jobs.db"


@dataclass(frozen=True)
class Executor:
    url: str
    folder: Path
    stop: Callable[[], None]

    def actions(self):
        """Return how many actions the worker has run to their end, failed ones included."""
        return _count(self.folder, "jobs WHERE execution_completed_timestamp IS NOT NULL")


@contextmanager
def executor(folder, *, instance="", jobs=2, hide=(), show=()):
    """Serve execution and a cache.

    The worker sees the folders in `hide` as empty, except for those in `show` beneath them.
    """
    folder = Path(folder).resolve()
    work = folder / "worker"
    work.mkdir(parents=True)
    tools = debian.programs(SUITE, "buildbox", [f"usr/bin/{name}" for name in PROGRAMS])
    env = {"PATH": os.defpath, "TMPDIR": str(work)}
    with ExitStack() as stack:
        server = stack.enter_context(
            grid.buildgrid(folder, instance=instance, database=folder / DATABASE)
        )
        remote = server.url.replace("grpc:", "http:")
        # The worker's own store, so that it fetches each input once.
        port = daemons.free_port()
        store = [tools / "buildbox-casd", f"--bind={daemons.HOST}:{port}", "--reserved=100M"]
        store += [f"--cas-remote={remote}", f"--cas-instance={instance}"]
        store += [f"--proxy-instance={instance}", work / "store"]
        stack.enter_context(
            daemons.running(store, folder / "casd.log", lambda: daemons.listens(port), env)
        )
        worker = [
            *_hiding(tools, hide, [*show, tools.parent, work]),
            tools / "buildbox-worker",
            f"--instance={instance}",
            f"--bots-remote={remote}",
            f"--cas-remote=http://{daemons.HOST}:{port}",
            f"--concurrent-jobs={jobs}",
            f"--buildbox-run={tools / 'buildbox-run-hosttools'}",
            "--runner-arg=--staging-mode=copy-or-link",
            "--runner-arg=--clearenv",
        ]
        stack.enter_context(
            daemons.running(worker, folder / "worker.log", lambda: _count(folder, "bots"), env)
        )
        yield Executor(server.url, folder, stack.close)


def _hiding(tools, hide, show):
    if not hide:
        return []
    argv = [tools / "bwrap", "--dev-bind", "/", "/"]
    for folder in hide:
        argv += ["--tmpfs", Path(folder).resolve()]
    for folder in show:
        argv += ["--bind", *[Path(folder).resolve()] * 2]
    return argv


def _count(folder, rows):
    with closing(sqlite3.connect(folder / DATABASE, timeout=60)) as database:
        return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]
