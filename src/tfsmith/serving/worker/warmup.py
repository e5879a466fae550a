"""Replays a model's warm-up requests: a TFRecord file of PredictionLog messages."""

import struct
from collections.abc import Iterator
from pathlib import Path

from tfsmith.runtime.capi import Code, StatusError
from tfsmith.runtime.messages import DecodeError
from tfsmith.serving import protos
from tfsmith.serving.inference.callers import Caller
from tfsmith.serving.inference.scheduler import Scheduler
from tfsmith.serving.inference.servables import Servable
from tfsmith.serving.rpc.methods import Inference

FILE = Path("assets.extra", "tf_serving_warmup_requests")
REPLAYED = ("classify_log", "multi_inference_log", "predict_log", "regress_log")
MAX_RECORDS = 1000  # as in TensorFlow Serving
_HEAD = struct.Struct("<Q4x")  # the length and its checksum
_CHECKSUM_BYTES = 4


async def replay(servable: Servable, scheduler: Scheduler, times: int) -> None:
    """Run each request so many times, whatever model it names. Raises StatusError."""
    file = servable.version.folder / FILE
    if not times or not file.exists():
        return
    inference = Inference(scheduler, lambda _: servable)
    for number, record in enumerate(_records(file), 1):
        try:
            log = protos.serving("PredictionLog").FromString(record)
            if number > MAX_RECORDS:
                raise StatusError(Code.INVALID_ARGUMENT, f"the limit is {MAX_RECORDS} requests")
            kind = log.WhichOneof("log_type")
            if kind not in REPLAYED:
                raise StatusError(Code.UNIMPLEMENTED, "it is of a kind that cannot be replayed")
            method = getattr(inference, kind.removesuffix("_log"))
            request = getattr(log, kind).request
            for _ in range(times):
                await method(request, Caller())
        except DecodeError:
            raise StatusError(Code.DATA_LOSS, f"{FILE} must hold PredictionLog records") from None
        except StatusError as error:
            raise StatusError(error.code, f"warm-up request {number} failed: {error}") from None


def _records(file: Path) -> Iterator[bytes]:
    size = file.stat().st_size
    with file.open("rb") as stream:
        while head := stream.read(_HEAD.size):
            (length,) = _HEAD.unpack(head.ljust(_HEAD.size))
            if stream.tell() + length + _CHECKSUM_BYTES > size:
                raise StatusError(Code.DATA_LOSS, f"{FILE} is cut short, or is not a TFRecord file")
            yield stream.read(length + _CHECKSUM_BYTES)[:length]
