"""BuildGrid, as Bazel's gRPC cache and as the scheduler of remote execution."""

import json
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from farm import daemons
from tfsmith import process
from tfsmith.toolchain import pythons

# From 0.3 on, the scheduler needs PostgreSQL. The release pinned here takes SQLite.
PINS = Path(__file__).with_name("buildgrid.txt")
PYTHON = "3.11"

CONFIG = """\
server:
  - !channel
    address: "{address}"
    insecure-mode: true
grpc-server-options:
  grpc.so_reuseport: 0
thread-pool-size: 300
storages:
  - !disk-storage &storage
    path: {store}
caches:
  - !lru-action-cache &actions
    storage: *storage
    max-cached-refs: 1000000
    allow-updates: true
    cache-failed-actions: false
{scheduler}
instances:
  - name: {instance}
    services:
      - !action-cache
        cache: *actions
      - !cas
        storage: *storage
      - !bytestream
        storage: *storage
{execution}
"""
# With SQLite each hand-over is polled for, by default once a second.
SCHEDULER = """\
connections:
  - !sql-connection &sql
    connection-string: {database}
    connection-timeout: 60
schedulers:
  - !sql-scheduler &scheduler
    sql: *sql
    storage: *storage
    action-cache: *actions
    poll-interval: 0.1
    assigners:
      - !priority-age-assigner
        interval: 0.1
        jitter-factor: 0.01
        failure-backoff: 0.1
"""
EXECUTION = """\
      - !execution
        scheduler: *scheduler
"""
CREATE_TABLES = """\
import sys, sqlalchemy
from buildgrid.server.sql.models import Base
Base.metadata.create_all(sqlalchemy.create_engine(sys.argv[1]))
"""


@dataclass(frozen=True)
class Grid:
    url: str
    folder: Path
    stop: Callable[[], None]


@contextmanager
def buildgrid(folder, *, instance="", database=None):
    """Serve a cache under an instance name. Given a file for its jobs, it schedules them too."""
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    pins = sorted(PINS.read_text().split(), key=lambda pin: not pin.startswith("buildgrid=="))
    python = pythons.environment(pythons.resolve(PYTHON), pins).path
    if database:
        process.run([python, "-c", CREATE_TABLES, f"sqlite:///{database}"]).check("making tables")
    port = daemons.free_port()
    config = CONFIG.format(
        address=f"{daemons.HOST}:{port}",
        store=_quoted(folder / "store"),
        instance=_quoted(instance),
        scheduler=SCHEDULER.format(database=_quoted(f"sqlite:///{database}")) if database else "",
        execution=EXECUTION if database else "",
    )
    (folder / "buildgrid.yml").write_text(config, encoding="utf-8")
    argv = [python.with_name("bgd"), "server", "start", "buildgrid.yml"]
    with daemons.running(argv, folder / "buildgrid.log", lambda: daemons.listens(port)) as daemon:
        yield Grid(f"grpc://{daemons.HOST}:{port}", folder, daemon.stop)


def _quoted(value):
    return json.dumps(str(value), ensure_ascii=False)
