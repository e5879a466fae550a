"""gRPC's reflection service, which lets a tool such as grpcurl work without .proto files.

grpcio-reflection is not used, since it needs a newer protobuf than most TensorFlow releases allow.
"""

from collections.abc import AsyncIterator, Sequence
from typing import Any

import grpc

from tfsmith.runtime import messages
from tfsmith.runtime.capi import Code
from tfsmith.serving import protos

_VERSIONS = ("grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection")


def handlers(names: Sequence[str]) -> list[Any]:
    """Return the handlers that describe these services, in both versions of reflection."""
    services = [messages.service(name) for name in names]

    async def describe(requests: AsyncIterator[Any], _: object) -> AsyncIterator[bytes]:
        async for request in requests:
            yield _answer(request, services).SerializeToString()

    parse = protos.reflection("ServerReflectionRequest").FromString
    method = {"ServerReflectionInfo": grpc.stream_stream_rpc_method_handler(describe, parse)}
    return [grpc.method_handlers_generic_handler(version, method) for version in _VERSIONS]


def _answer(request: Any, services: list[Any]) -> Any:
    response = protos.reflection("ServerReflectionResponse")(original_request=request)
    if request.HasField("list_services"):
        for service in services:
            response.list_services_response.service.add(name=service.full_name)
        return response
    try:
        file = _requested_file(request, services)
    except KeyError:
        response.error_response.error_code = Code.NOT_FOUND
        response.error_response.error_message = "not found"
        return response
    for needed in _with_imports(file):
        response.file_descriptor_response.file_descriptor_proto.append(needed.serialized_pb)
    return response


def _requested_file(request: Any, services: list[Any]) -> Any:
    """Return the descriptor of the file that a request asks for. Raises KeyError."""
    if request.HasField("file_by_filename"):
        return messages.POOL.FindFileByName(request.file_by_filename)
    symbol = request.file_containing_symbol
    # Not every version of protobuf finds a method in its pool.
    owner, _, method = symbol.rpartition(".")
    for service in services:
        if owner == service.full_name and method in service.methods_by_name:
            return service.file
    return messages.POOL.FindFileContainingSymbol(symbol)


def _with_imports(file: Any) -> list[Any]:
    """Return a file, and then each that it imports at any depth."""
    found = {}
    pending = [file]
    while pending:
        one = pending.pop()
        if one.name not in found:
            found[one.name] = one
            pending.extend(one.dependencies)
    return list(found.values())
