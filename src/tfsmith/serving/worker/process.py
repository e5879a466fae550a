"""A worker's life: it obeys the supervisor's orders, serves, and drains."""

import asyncio
import gc
import logging
import os
import pickle
import resource
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

import uvloop

from tfsmith import disk
from tfsmith.host import resources
from tfsmith.problems import TfsmithError
from tfsmith.runtime.capi import Code, StatusError
from tfsmith.serving import logs
from tfsmith.serving.engines.loading import Engines
from tfsmith.serving.inference import metrics
from tfsmith.serving.inference.metrics import Metrics
from tfsmith.serving.inference.registry import Registry
from tfsmith.serving.inference.scheduler import Scheduler
from tfsmith.serving.inference.servables import Servable
from tfsmith.serving.inference.service import Service
from tfsmith.serving.inference.threads import Threads
from tfsmith.serving.options import Limits
from tfsmith.serving.worker import warmup
from tfsmith.serving.worker_protocol import (
    ALIVE,
    DRAIN_SECONDS,
    PULSE_SECONDS,
    REPLACED_SECONDS,
    STUCK,
    Channel,
    Failure,
    Load,
    Order,
    Plan,
    Publish,
    Reload,
    Retire,
    Setup,
    Try,
    Version,
    WorkerReply,
    one_line,
    sendable,
)
from tfsmith.shipped import trials

MAX_MESSAGE = 2000
# A fragment of JSON is many lists, which the collector would otherwise walk again and again.
COLLECT_EVERY = 50_000
SWITCH_SECONDS = 0.001  # the longest that a busy thread makes the event loop wait for its turn

T = TypeVar("T")


class Server(Protocol):
    """One protocol's listener."""

    async def start(self) -> None: ...

    async def hand_over(self) -> None: ...

    async def drain(self) -> None: ...


def main(setup: Setup, channel: Channel[Order]) -> None:
    """Run until the supervisor closes the channel, or SIGTERM comes."""

    async def run() -> None:
        await Worker(setup).run(channel)

    with suppress(ValueError, OSError):  # each connection is a file, and the usual limit is 1024
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sys.setswitchinterval(SWITCH_SECONDS)
    handler = logging.StreamHandler()
    handler.setFormatter(_TimedLines())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("tfsmith").setLevel(logging.INFO)
    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    with suppress(ConnectionError):
        loop.run_until_complete(run())


class _TimedLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"{logs.now()} {super().format(record)}"


class Worker:
    """The state of this process. Its current folder is the server's scratch folder."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        recorder = Metrics(Path.cwd(), setup.slot)
        if setup.replaces_lost:
            recorder.series(metrics.RESTARTS).observe(1)
            recorder.flush()
        threads = Threads()
        cores = resources.cores()
        scheduler = Scheduler(setup.limits, recorder, threads, cores, setup.workers)
        self._service = Service(Registry(), scheduler, recorder, setup.access_log)
        if setup.reloads is not None:
            self._service.reload = _Reloads(setup.reloads).ask
        # Warm-up has a queue of its own, so that a busy server does not refuse a new version.
        self._unreported = Metrics()
        self._rehearsal = Scheduler(Limits(request_bytes=1 << 31), self._unreported, threads, cores)
        # Orders have a thread of their own too, so that they never wait behind requests.
        self._thread = ThreadPoolExecutor(1)
        self._engines = Engines(setup.runtime)
        self._loaded: dict[Version, Servable] = {}
        self._rehearsed: set[Version] = set()
        self._listens = False

    async def run(self, channel: Channel[Order]) -> None:
        """Serve, then drain."""
        self._servers = self._make_servers()
        gc.freeze()
        gc.set_threshold(COLLECT_EVERY)
        gc.enable()
        self._engines.prepare(self._setup.library)  # while the supervisor checks the models
        pulse = asyncio.create_task(self._pulse())
        self._obeying = asyncio.create_task(self._obey(channel))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._obeying.cancel)
        with suppress(ConnectionError, asyncio.CancelledError):
            await self._obeying
        if self._listens:
            await self._stop_serving([server.drain() for server in self._servers], DRAIN_SECONDS)
        self._service.metrics.flush()
        pulse.cancel()

    async def _retire(self) -> None:
        await self._stop_serving([server.hand_over() for server in self._servers], REPLACED_SECONDS)
        self._listens = False
        self._obeying.cancel()

    async def _stop_serving(self, endings: list[Coroutine[Any, Any, None]], seconds: int) -> None:
        self._service.draining = True
        await asyncio.wait([asyncio.create_task(one) for one in endings], timeout=seconds)

    def _make_servers(self) -> list[Server]:
        setup = self._setup
        servers: list[Server] = []
        if setup.grpc_address or setup.grpc.socket:
            from tfsmith.serving.rpc.server import RpcServer

            servers.append(RpcServer(self._service, setup.grpc_address, setup.grpc))
        if setup.rest_socket is not None:
            from tfsmith.serving.rest.server import RestServer

            listener = socket.socket(fileno=setup.rest_socket)
            servers.append(RestServer(self._service, listener, setup.rest, setup.workers))
        return servers

    async def _pulse(self) -> None:
        """Keep telling the supervisor that the event loop runs, and whether a kernel is stuck."""
        os.set_blocking(self._setup.pulse, False)
        threads = self._service.scheduler.threads
        while True:
            with suppress(OSError):
                os.write(self._setup.pulse, STUCK if threads.are_stuck() else ALIVE)
            await asyncio.sleep(PULSE_SECONDS)

    async def _obey(self, channel: Channel[Order]) -> None:
        while True:
            order = await self._in_thread(channel.receive)
            if isinstance(order, Load | Plan | Try | Publish):
                channel.send(await self._carry_out(order))
            elif isinstance(order, Retire):
                self._retiring = asyncio.create_task(self._retire())
            else:
                with suppress(OSError):  # Publish tries again, and reports it
                    await self._listen()

    async def _carry_out(self, order: Load | Plan | Try | Publish) -> WorkerReply:
        try:
            if isinstance(order, Load):
                return WorkerReply(notes=await self._load(order))
            if isinstance(order, Plan):
                await self._in_thread(_plan, order)
            elif isinstance(order, Try):
                await self._in_thread(self._try, order)
            else:
                await self._publish(order)
            return WorkerReply()
        except StatusError as error:
            return _failed(error.code, error)
        except OSError as error:
            return _failed(Code.FAILED_PRECONDITION, error)
        except TfsmithError as error:
            return _failed(Code.FAILED_PRECONDITION, one_line(error))

    async def _in_thread(self, function: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    async def _load(self, order: Load) -> tuple[str, ...]:
        runtime = self._setup.runtime
        version = order.version
        if version not in self._loaded:
            loaded = await self._in_thread(
                Servable, self._engines, version, order.brief, order.libraries, runtime
            )
            await warmup.replay(loaded, self._rehearsal, runtime.warm_up)
            self._loaded[version] = loaded
        if order.brief.rehearsal and version not in self._rehearsed:
            await warmup.rehearse(self._loaded[version], self._rehearsal, order.brief.rehearsal)
            self._rehearsed.add(version)
            self._service.expect_requests(version.model, str(version.number))
        self._unreported.flush()
        return tuple(self._loaded[version].notes)

    def _try(self, order: Try) -> None:
        runtime = self._loaded[order.version].engine.for_trial()
        trials.carry_out(os.fspath(order.folder), lambda _: runtime)
        if not order.keep:
            del self._loaded[order.version]

    async def _publish(self, order: Publish) -> None:
        service = self._service
        before = self._loaded
        service.registry.publish(order.listings, before)
        self._loaded = {version: before[version] for version in service.registry.versions()}
        self._rehearsed &= self._loaded.keys()
        service.ready = order.ready
        service.config_is_bad = order.config_is_bad
        await self._listen()
        service.published.set()
        if len(before) > len(self._loaded):
            served = {(version.model, str(version.number)) for version in self._loaded}
            await self._in_thread(service.metrics.forget_old_versions, served)
            service.forget_series()
            # Unloading a large model takes a while, so the event loop must not do it.
            await self._in_thread(before.clear)
            gc.collect()

    async def _listen(self) -> None:
        for server in self._servers:
            await server.start()
        self._listens = True


def _plan(order: Plan) -> None:
    from tfsmith.models.trial import lite_models

    disk.write(order.file, pickle.dumps(lite_models.plan(order.model, order.warm_up)))


def _failed(code: int, error: object) -> WorkerReply:
    return WorkerReply(Failure(code, sendable(error)[:MAX_MESSAGE]))


class _Reloads:
    """Passes clients' configs to the supervisor, one at a time."""

    def __init__(self, descriptor: int) -> None:
        self._channel: Channel[WorkerReply] = Channel(socket.socket(fileno=descriptor), WorkerReply)
        self._thread = ThreadPoolExecutor(1)

    async def ask(self, config: bytes) -> Failure | None:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._ask, config)

    def _ask(self, config: bytes) -> Failure | None:
        try:
            self._channel.send(Reload(config))
            return self._channel.receive().failure
        except OSError:
            return Failure(Code.UNAVAILABLE, "the server is shutting down")
