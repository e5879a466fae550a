"""Runs a server from start to end."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from tfsmith import progress
from tfsmith.installs import Installation
from tfsmith.ops import project
from tfsmith.problems import TfsmithError
from tfsmith.serving import configs, extra
from tfsmith.serving.options import Options
from tfsmith.serving.supervisor import versions
from tfsmith.serving.supervisor.children import Launcher
from tfsmith.serving.supervisor.pool import Pool
from tfsmith.serving.supervisor.ports import Ports

TICK_SECONDS = 1


class Running(msgspec.Struct, frozen=True):
    """A server that is ready: its addresses as `host:port`, and each model's versions."""

    rest: str | None
    grpc: str | None
    models: dict[str, list[int]]


def preflight(options: Options) -> None:
    """Raise TfsmithError for what is wrong whichever TensorFlow serves."""
    if sys.platform == "win32":
        raise TfsmithError.of("serve-needs-posix")
    extra.require()
    for source in options.sources:
        if not versions.folders(source):
            raise versions.no_versions(source)
    project.require_ops(options.ops)


def serve(options: Options, install: Installation, on_ready: Callable[[Running], None]) -> None:
    """Serve until interrupted, then drain. Raises TfsmithError if it cannot start."""
    if not install.cc:
        raise TfsmithError.of("runtime-too-old", release=install.version)
    ports = Ports(options)
    with tempfile.TemporaryDirectory(prefix="tfsmith-serve-") as scratch:
        pool = Pool(options, Launcher(options, install.cc, ports, Path(scratch)), ports)
        try:
            _supervise(options, install, pool, lambda: on_ready(_running(ports, pool)))
        except KeyboardInterrupt:
            if not pool.lineup.listings:
                raise
            progress.note("Finishing the requests in flight")
        finally:
            pool.stop()


def _supervise(
    options: Options, install: Installation, pool: Pool, on_ready: Callable[[], None]
) -> None:
    # Imported here, so that the workers start meanwhile.
    from tfsmith.serving.supervisor.rollout import Rollout

    rollout, watch = Rollout(options, install, pool), options.watch
    rollout.begin()
    on_ready()
    config_read, unsettled = time.monotonic(), False
    complaints: dict[str, str] = {}
    while True:
        time.sleep(min(watch.folders or TICK_SECONDS, watch.config or float("inf")))
        sources = rollout.sources
        if options.config_file and 0 < watch.config <= time.monotonic() - config_read:
            config_read = time.monotonic()
            with _surviving("config", complaints):
                rollout.sources = configs.sources(options.config_file)
        # A new version must be seen twice, so a changed config takes two looks.
        if watch.folders or unsettled or pool.stranded or sources != rollout.sources:
            with _surviving("update", complaints):
                rollout.update()
        unsettled = sources != rollout.sources


@contextmanager
def _surviving(job: str, complaints: dict[str, str]) -> Iterator[None]:
    """Whatever goes wrong with a change, the present models go on. It is said once."""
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
    served = {
        listing.name: [version.number for version in listing.versions]
        for listing in pool.lineup.listings
    }
    return Running(ports.rest_address, ports.grpc_address, served)
