"""Runs the gRPC services on a port that all workers share."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import grpc

from tfsmith.runtime.capi import Code, StatusError
from tfsmith.serving import protos
from tfsmith.serving.inference.callers import Caller
from tfsmith.serving.inference.refusals import quoted
from tfsmith.serving.inference.service import Service
from tfsmith.serving.options import Grpc, Tls
from tfsmith.serving.rpc import endings, methods, reflection
from tfsmith.serving.rpc.calls import Unary
from tfsmith.serving.rpc.reads import Reads
from tfsmith.serving.worker_protocol import REPLACED_SECONDS

PREDICTION = "tensorflow.serving.PredictionService"
MODELS = "tensorflow.serving.ModelService"
HEALTH = "grpc.health.v1.Health"
WATCH_SECONDS = 0.5
AGE = "grpc.max_connection_age_ms"
_CHANNEL_OPTIONS: dict[str, int | str] = {
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 5_000,
    "grpc.server_handshake_timeout_ms": 10_000,
    "grpc.http.tarpit": 0,  # it delays the refusal of a large message by up to a second
}


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback for a client that leaves just as its reply is sent."""
    error = record.exc_info[1] if record.exc_info else None
    return type(error).__name__ != "ExecuteBatchError"


logging.getLogger("grpc._cython.cygrpc").addFilter(_is_worth_logging)


class RpcServer:
    """PredictionService, ModelService, Health and reflection, on a port or a Unix socket."""

    def __init__(self, service: Service, address: str | None, options: Grpc) -> None:
        self._service = service
        self._address = address
        self._options = options
        self._started = False
        self._ending = endings.Ending()
        self._places: set[str | int] = set()
        self._inodes: dict[str, int] = {}  # of the Unix sockets whose names this worker took
        self._handlers = self._make_handlers()
        self._servers = [self._make_server(ages=endings.CAN_HAND_OVER)]

    async def start(self) -> None:
        """Return once connections are accepted. A second call does nothing. Raises OSError."""
        if self._started:
            return
        self._started = True
        await self._open(self._servers[0])
        if endings.CAN_HAND_OVER and AGE not in self._options.arguments:
            self._watching = asyncio.create_task(self._stop_ageing_after_a_large_request())

    async def hand_over(self) -> None:
        """Return once every client has moved to the worker that has replaced this one."""
        await self._ending.hand_over(self._places)
        await self._stop()

    async def drain(self) -> None:
        """Return once every call that has begun is answered."""
        await self._ending.find_lull()
        await self._stop()

    async def _stop(self) -> None:
        await asyncio.gather(*(server.stop(REPLACED_SECONDS) for server in self._servers))

    async def _stop_ageing_after_a_large_request(self) -> None:
        """gRPC fixes the age for a whole server, so another one takes the new connections."""
        await self._ending.large_request.wait()
        if self._service.draining:
            return
        logging.getLogger("tfsmith").info(
            "A large request came, so new gRPC connections stay open; "
            "gRPC's next line, on closing an acceptor, is no fault"
        )
        self._servers.append(self._make_server(ages=False))
        with suppress(OSError), endings.replacing_listeners(self._places):
            await self._open(self._servers[-1])

    def _make_server(self, *, ages: bool) -> Any:
        arguments = {
            **_CHANNEL_OPTIONS,
            "grpc.max_receive_message_length": self._service.scheduler.limits.request_bytes,
            **self._options.arguments,
            "grpc.so_reuseport": 1,
        }
        if ages:
            arguments.setdefault(AGE, endings.CONNECTION_SECONDS * 1000)
        return grpc.aio.server(handlers=self._handlers, options=list(arguments.items()))

    async def _open(self, server: Any) -> None:
        tls = self._options.tls
        if self._address:
            self._places.add(_listen(server, self._address, tls))
        # Workers cannot share a Unix socket, and gRPC deletes its own when it stops. So each
        # binds a name of its own, and the newest takes over the shared one.
        shared: dict[str, Tls | None] = {endings.NEWEST: None}
        if self._options.socket:
            shared[os.fspath(self._options.socket)] = tls
        own = {name: f"{name}.{os.getpid():x}" for name in shared}
        for name, path in own.items():
            _listen(server, f"unix:{quote(path)}", shared[name])
            self._places.add(path)
        await server.start()
        for name, path in own.items():
            if not self._has_lost(name):
                self._inodes[name] = os.stat(path).st_ino
                os.replace(path, name)

    def _has_lost(self, name: str) -> bool:
        """Return whether a newer worker has taken a shared socket from this one."""
        return name in self._inodes and self._inodes[name] != os.stat(name).st_ino

    def _make_handlers(self) -> list[Any]:
        services: dict[str, dict[str, Any]] = {PREDICTION: {}, MODELS: {}, HEALTH: {}}
        reads = Reads()
        for method in self._unary_methods():
            handler = method.handler(self._service, reads, self._ending)
            services[method.service][method.name] = handler
        parse = protos.health("HealthCheckRequest").FromString
        services[HEALTH]["Watch"] = grpc.unary_stream_rpc_method_handler(self._watch, parse)
        ours = [grpc.method_handlers_generic_handler(*service) for service in services.items()]
        return ours + reflection.handlers(list(services))

    def _unary_methods(self) -> list[Unary]:
        registry = self._service.registry
        run = methods.Inference(
            self._service.scheduler,
            lambda spec: registry.find(methods.address(spec)),
            as_content=self._options.as_content,
        )
        return [
            Unary(PREDICTION, "Predict", run.predict, counted_as="predict"),
            Unary(PREDICTION, "Classify", run.classify, counted_as="classify"),
            Unary(PREDICTION, "Regress", run.regress, counted_as="regress"),
            Unary(PREDICTION, "MultiInference", run.multi_inference, counted_as="multi_inference"),
            Unary(PREDICTION, "GetModelMetadata", self._metadata),
            Unary(MODELS, "GetModelStatus", self._status),
            Unary(MODELS, "HandleReloadConfigRequest", self._reload),
            Unary(HEALTH, "Check", self._check, needs_models=False),
        ]

    async def _metadata(self, request: Any, _: Caller) -> Any:
        return methods.metadata(self._service.registry, request)

    async def _status(self, request: Any, _: Caller) -> Any:
        return methods.status(self._service.registry, request)

    async def _reload(self, request: Any, _: Caller) -> Any:
        if not self._service.reload:
            advice = "start the server with --allow-reload-from FOLDER"
            raise StatusError(Code.UNIMPLEMENTED, f"reloading by request is off; {advice}")
        failure = await self._service.reload(request.config.SerializeToString())
        if failure:
            raise StatusError(Code(failure.code), failure.message)
        return protos.serving("ReloadConfigResponse")(status={})

    def _health(self, name: str) -> Any:
        """Return the HealthCheckResponse for the whole server, one service or one model."""
        service = self._service
        response = protos.health("HealthCheckResponse")
        # TensorFlow Serving registers the short names.
        if name in ("", PREDICTION, MODELS, "PredictionService", "ModelService"):
            serves = service.ready
        elif service.registry.knows(name):
            serves = any(version.model == name for version in service.registry.versions())
        else:
            return response(status="SERVICE_UNKNOWN")
        if serves and not (service.draining or service.scheduler.threads.are_blocked()):
            return response(status="SERVING")
        return response(status="NOT_SERVING")

    async def _check(self, request: Any, _: Caller) -> Any:
        response = self._health(request.service)
        if response.status == response.SERVICE_UNKNOWN:
            raise StatusError(Code.NOT_FOUND, f"no service or model {quoted(request.service)}")
        return response

    async def _watch(self, request: Any, _: object) -> AsyncIterator[bytes]:
        sent = None
        while True:
            is_last = self._service.draining
            health = self._health(request.service)
            if health != sent:
                sent = health
                yield health.SerializeToString()
            if is_last:
                return
            await asyncio.sleep(WATCH_SECONDS)


def _listen(server: Any, address: str, tls: Tls | None) -> int:
    try:
        if tls:
            return int(server.add_secure_port(address, _credentials(tls)))
        return int(server.add_insecure_port(address))
    except RuntimeError as error:
        raise OSError(str(error)) from None


def _credentials(tls: Tls) -> Any:
    pair = (tls.key.encode(), tls.certificate.encode())
    authority = None
    if tls.verify_clients:
        authority = tls.authority.encode()
    return grpc.ssl_server_credentials([pair], authority, tls.verify_clients)
