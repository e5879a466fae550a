"""Serving's methods, from a request message to its response. Warm-up requests use them too."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from tfsmith.runtime import tensor_protos
from tfsmith.runtime.capi import Code, StatusError
from tfsmith.runtime.dtypes import Array
from tfsmith.runtime.messages import DecodeError
from tfsmith.serving import protos
from tfsmith.serving.inference import examples
from tfsmith.serving.inference.callers import Caller
from tfsmith.serving.inference.examples import Examples
from tfsmith.serving.inference.refusals import invalid, invalid_input, quoted
from tfsmith.serving.inference.registry import Address, Registry
from tfsmith.serving.inference.scheduler import Scheduler
from tfsmith.serving.inference.servables import Servable
from tfsmith.serving.inference.signatures import Signature, Tensors

MAX_TASKS = 64
LARGE_BYTES = 1 << 20
MESSAGE_COST = 256  # making one small message takes as long as converting so many bytes

T = TypeVar("T")


async def convert(size: int, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that converts `size` bytes. If they are many, it runs in a thread."""
    if size < LARGE_BYTES:
        return function(*arguments)
    return await asyncio.to_thread(function, *arguments)


def parse(message: Any, body: bytes | memoryview) -> Any:
    """Return a request of that class. Raises StatusError."""
    try:
        return message.FromString(body)
    except (DecodeError, UnicodeDecodeError):
        raise invalid(f"the request is not a valid {message.DESCRIPTOR.name}") from None


def address(spec: Any) -> Address:
    """Return what a ModelSpec names."""
    choice = spec.WhichOneof("version_choice")
    if choice == "version":
        return Address(spec.name, spec.version.value, None)
    if choice == "version_label":
        return Address(spec.name, None, spec.version_label)
    return Address(spec.name, None, None)


class Prediction:
    """A PredictRequest that suits its signature. Raises StatusError.

    `size` is a bound on the memory that its tensors take, which may be `limit` at most.
    """

    __slots__ = ("_request", "_response", "signature", "size", "wanted")

    def __init__(self, request: Any, servable: Servable, caller: Caller, limit: int) -> None:
        self._request = request
        self._response = protos.serving("PredictResponse")()
        spec = request.model_spec
        self.signature = _signature(servable, spec, self._response, caller, predicts=True)
        self.signature.require_method("predict", "classify", "regress")
        self.size = _declared_bytes(request, self.signature, limit)
        self.wanted = request.output_filter

    def inputs(self) -> Tensors:
        """Return its tensors. Raises StatusError."""
        given = {}
        for key, proto in self._request.inputs.items():
            try:
                given[key] = tensor_protos.read(proto, self.signature.inputs[key].dtype)
            except ValueError as fault:
                raise invalid_input(key, fault) from None
        return given

    def response(self, outputs: Tensors, as_content: bool) -> Any:
        """Return the PredictResponse with these outputs."""
        response = self._response
        for key, array in outputs.items():
            dtype = self.signature.outputs[key].dtype
            tensor_protos.write(response.outputs[key], array, dtype, as_content=as_content)
        return response

    async def run(self, scheduler: Scheduler, caller: Caller, write: Callable[[Tensors], T]) -> T:
        """Return what `write` makes of its outputs. Raises StatusError."""
        signature = self.signature
        scheduler.hold(signature.model, self.size)
        try:
            given = await convert(self.size, self.inputs)
            outputs = await scheduler.run(signature, given, caller, self.wanted)
        finally:
            scheduler.release(signature.model, self.size)
        return await convert(bytes_of(outputs), write, outputs)


def bytes_of(tensors: Tensors) -> int:
    """Return the size of some tensors, as `convert` takes it."""
    return sum(array.nbytes for array in tensors.values())


class Inference:
    """The methods that run a model. `find` gives the version that a ModelSpec means."""

    def __init__(
        self, scheduler: Scheduler, find: Callable[[Any], Servable], *, as_content: bool = False
    ) -> None:
        self._scheduler = scheduler
        self._find = find
        self._as_content = as_content

    async def predict(self, request: Any, caller: Caller) -> Any:
        """Return a PredictResponse."""
        limit = self._scheduler.limits.request_bytes
        prediction = Prediction(request, self._find(request.model_spec), caller, limit)
        write = partial(prediction.response, as_content=self._as_content)
        return await prediction.run(self._scheduler, caller, write)

    async def classify(self, request: Any, caller: Caller) -> Any:
        """Return a ClassificationResponse."""
        response = protos.serving("ClassificationResponse")()
        signature = self._signature(request.model_spec, response, caller)
        await self._classify(signature, _examples(request), caller, response.result)
        return response

    async def regress(self, request: Any, caller: Caller) -> Any:
        """Return a RegressionResponse."""
        response = protos.serving("RegressionResponse")()
        signature = self._signature(request.model_spec, response, caller)
        await self._regress(signature, _examples(request), caller, response.result)
        return response

    async def multi_inference(self, request: Any, caller: Caller) -> Any:
        """Return a MultiInferenceResponse."""
        if not 0 < len(request.tasks) <= MAX_TASKS:
            raise invalid(f"the request must have from 1 to {MAX_TASKS} tasks")
        response = protos.serving("MultiInferenceResponse")()
        records = _examples(request)
        for task in request.tasks:
            result = response.results.add()
            signature = self._signature(task.model_spec, result, caller)
            if task.method_name == "tensorflow/serving/classify":
                await self._classify(signature, records, caller, result.classification_result)
            elif task.method_name == "tensorflow/serving/regress":
                await self._regress(signature, records, caller, result.regression_result)
            else:
                raise invalid(f"the method {quoted(task.method_name)} is not classify or regress")
        return response

    def _signature(self, spec: Any, response: Any, caller: Caller) -> Signature:
        return _signature(self._find(spec), spec, response, caller)

    async def _classify(
        self, signature: Signature, records: Examples, caller: Caller, result: Any
    ) -> None:
        classes, scores = await examples.classify(self._scheduler, signature, records, caller)
        await convert(classes.size * MESSAGE_COST, _write_classes, result, classes, scores)

    async def _regress(
        self, signature: Signature, records: Examples, caller: Caller, result: Any
    ) -> None:
        values = await examples.regress(self._scheduler, signature, records, caller)
        await convert(values.size * MESSAGE_COST, _write_values, result, values)


def _signature(
    servable: Servable, spec: Any, response: Any, caller: Caller, *, predicts: bool = False
) -> Signature:
    """Return the signature that a ModelSpec means, and name it in the response."""
    caller.version = servable.number
    try:
        signature = servable.signature(spec.signature_name)
    except StatusError as error:
        if predicts and not servable.strict:  # Serving's code, for this one method
            raise StatusError(Code.FAILED_PRECONDITION, error.message) from None
        raise
    _name_version(response, servable)
    response.model_spec.signature_name = signature.name
    return signature


def _declared_bytes(request: Any, signature: Signature, limit: int) -> int:
    """Check the inputs' types, and return a bound on the memory that their tensors take."""
    total = 0
    for key, proto in request.inputs.items():
        dtype = signature.input(key).dtype
        if proto.dtype != dtype.number:
            sent = tensor_protos.dtype_name(proto.dtype)
            wanted = tensor_protos.dtype_name(dtype.number)
            raise invalid_input(key, f"has dtype {sent}, but must be {wanted}")
        try:
            total += tensor_protos.declared_bytes(proto, dtype)
        except ValueError as fault:
            raise invalid_input(key, fault) from None
        if total > limit:
            raise invalid_input(key, f"declares more than {limit >> 20} MiB of tensors")
    return total


def _write_classes(result: Any, classes: Array, scores: Array) -> None:
    for labels, row in zip(classes, scores, strict=True):
        add = result.classifications.add().classes.add
        for label, score in zip(labels.tolist(), row.tolist(), strict=True):
            try:
                add(label=label, score=score)
            except ValueError:
                reason = "is not UTF-8, as a label must be; use Predict"
                raise invalid(f"the class {quoted(label)} {reason}") from None


def _write_values(result: Any, values: Array) -> None:
    for value in values:
        result.regressions.add(value=float(value))


def metadata(registry: Registry, request: Any) -> Any:
    """Return a GetModelMetadataResponse."""
    if set(request.metadata_field) != {"signature_def"}:
        raise invalid("metadata_field must be 'signature_def'")
    servable = registry.find(address(request.model_spec))
    response = protos.serving("GetModelMetadataResponse")()
    _name_version(response, servable)
    packed = response.metadata["signature_def"]
    packed.type_url = "type.googleapis.com/tensorflow.serving.SignatureDefMap"
    packed.value = servable.definitions.SerializeToString()
    return response


def status(registry: Registry, request: Any) -> Any:
    """Return a GetModelStatusResponse."""
    response = protos.serving("GetModelStatusResponse")()
    for number, one in registry.status(address(request.model_spec)):
        found = response.model_version_status.add(version=number, state=one.state)
        found.status.error_code = one.code
        found.status.error_message = one.message
    return response


def _name_version(response: Any, servable: Servable) -> None:
    response.model_spec.name = servable.version.model
    response.model_spec.version.value = servable.version.number


def _examples(request: Any) -> Examples:
    if request.input.HasField("example_list"):
        return Examples(request.input.example_list.examples, are_messages=True)
    shared = request.input.example_list_with_context
    return Examples(shared.examples, shared.context.SerializeToString(), are_messages=True)
