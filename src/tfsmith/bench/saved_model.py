"""Makes a workload of the user's SavedModel: its signature, and the shapes to feed it."""

import math
import shlex
import zipfile
from pathlib import Path

from tfsmith.bench import workloads
from tfsmith.bench.request import BenchRequest
from tfsmith.bench.workloads import Workload
from tfsmith.models import Model, Signature
from tfsmith.models.graphs.graph import Graph
from tfsmith.problems import TfsmithError

_DEFAULT = "serving_default"
_NOT_NPZ = "it is no .npz file"


def workload(path: Path, request: BenchRequest) -> Workload:
    """Return the work of one call. Raises TfsmithError if it is unclear what to call, or how."""
    model = Graph(path, request.tags).model
    if model.kind != "saved_model":
        raise TfsmithError.of("bench-needs-saved-model", path=model.path)
    name = _signature(model, request.signature)
    signature = model.signatures[name]
    folder = model.path.parent
    _require_dense_inputs(signature)

    batch = None
    shapes: dict[str, list[int]] = {}
    if request.inputs:
        fed = _given(request.inputs, signature)
        source = f"the inputs in {request.inputs.name}"
    else:
        batch, shapes = _shapes(signature, request.batch or workloads.BATCH)
        fed = sum(8 * math.prod(shape) for shape in shapes.values())
        source = f"a batch of {batch}" if batch else "inputs of its own shape"
    if not batch:
        _refuse_unused_batch(request, name)

    stored = sum(file.stat().st_size for file in (model.path, *folder.glob("variables/*.data*")))
    return Workload(
        name="model",
        title=f"{name} of {folder}, on {source}",
        order={
            "folder": folder.absolute(),
            "tags": model.tags,
            "signature": name,
            "shapes": shapes,
            "inputs": request.inputs and request.inputs.absolute(),
        },
        batch=batch,
        # Restoring holds the weights twice. What the layers need in between is not known.
        working=2 * (stored + fed),
        staging=2 * (stored + fed),
    )


def _require_dense_inputs(signature: Signature) -> None:
    for key, tensor in signature.inputs.items():
        is_handle = tensor.dtype in ("resource", "variant")
        if tensor.kind != "dense" or is_handle:
            raise TfsmithError.of("bench-input-unsupported", input=key, tensor=tensor)


def _refuse_unused_batch(request: BenchRequest, signature: str) -> None:
    if not request.batch or "conv" in request.workloads:
        return
    if request.inputs:
        raise TfsmithError.of("bench-batch-fixed", reason="--inputs sets it")
    raise TfsmithError.of("bench-batch-fixed", reason=f"{signature} has no free first dimension")


def _signature(model: Model, wanted: str | None) -> str:
    names = [name for name in model.signatures if not name.startswith("__")]
    if not wanted and len(names) == 1:
        return names[0]
    chosen = wanted or _DEFAULT
    if chosen in names:
        return chosen
    raise TfsmithError.of(
        "bench-signature-unknown",
        [f"it has: {name}" for name in names],
        path=model.path.parent,
        signature=chosen,
        first=shlex.quote(names[0]) if names else None,
    )


def _shapes(signature: Signature, batch: int) -> tuple[int | None, dict[str, list[int]]]:
    """Return the batch size, if any input has room for one, and each input's shape."""
    shapes = {}
    used_batch = None
    for name, tensor in signature.inputs.items():
        if tensor.shape is None or None in tensor.shape[1:]:
            raise TfsmithError.of(
                "bench-needs-inputs", _listed(signature), input=name, example=_example(signature)
            )
        if None in tensor.shape:
            used_batch = batch
        shapes[name] = [batch if size is None else size for size in tensor.shape]
    return used_batch, shapes


def _given(file: Path, signature: Signature) -> int:
    """Return the bytes of the arrays in an .npz file, which must hold every input."""
    try:
        with zipfile.ZipFile(file) as archive:
            sizes = {one.filename.removesuffix(".npy"): one.file_size for one in archive.infolist()}
    except OSError as error:
        raise _bad_inputs(file, signature, error.strerror or _NOT_NPZ) from None
    except zipfile.BadZipFile:
        raise _bad_inputs(file, signature, _NOT_NPZ) from None
    missing = [name for name in signature.inputs if name not in sizes]
    if missing:
        raise _bad_inputs(file, signature, f"it lacks {', '.join(missing)}")
    return sum(sizes[name] for name in signature.inputs)


def _bad_inputs(file: Path, signature: Signature, reason: str) -> TfsmithError:
    return TfsmithError.of(
        "bench-bad-inputs",
        _listed(signature),
        path=file,
        reason=reason,
        example=_example(signature),
    )


def _listed(signature: Signature) -> list[str]:
    return [f"input  {name}  {tensor}" for name, tensor in signature.inputs.items()]


def _example(signature: Signature) -> str:
    arrays = ", ".join(f"{name!r}: ..." for name in signature.inputs)
    return f"numpy.savez('inputs.npz', **{{{arrays}}})"
