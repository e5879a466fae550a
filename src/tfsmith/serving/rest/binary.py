"""`:predict` with gRPC's messages as the bodies, so that a large tensor need not be text."""

from functools import partial
from typing import Any

from tfsmith.serving import protos
from tfsmith.serving.inference.callers import Caller
from tfsmith.serving.inference.service import Service
from tfsmith.serving.inference.signatures import Tensors
from tfsmith.serving.rest.routes import Route
from tfsmith.serving.rest.spools import Spool
from tfsmith.serving.rpc import methods
from tfsmith.serving.rpc.methods import Prediction


async def predict(service: Service, route: Route, body: Spool, caller: Caller) -> bytes:
    """Return a PredictResponse. The route names the model and its version. Raises StatusError."""
    request = await methods.convert(body.size, _parse, body.content())
    del body
    return await run(service, _prediction(service, route, request, caller), caller)


def read_small(service: Service, route: Route, body: bytes, caller: Caller) -> Prediction:
    """Return the request in a body that is read in one step. Raises StatusError."""
    return _prediction(service, route, _parse(body), caller)


async def run(service: Service, prediction: Prediction, caller: Caller) -> bytes:
    """Return the PredictResponse to a request of any size. Raises StatusError."""
    return await prediction.run(service.scheduler, caller, partial(write, prediction))


def write(prediction: Prediction, outputs: Tensors) -> bytes:
    """Return the PredictResponse with these outputs."""
    return bytes(prediction.response(outputs, as_content=True).SerializeToString())


def _parse(body: bytes | memoryview) -> Any:
    return methods.parse(protos.serving("PredictRequest"), body)


def _prediction(service: Service, route: Route, request: Any, caller: Caller) -> Prediction:
    servable = service.registry.find(route.address)
    return Prediction(request, servable, caller, service.scheduler.limits.request_bytes)
