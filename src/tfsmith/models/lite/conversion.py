"""`tfsmith.convert_to_lite`: converts a SavedModel that uses portable ops to TensorFlow Lite."""

import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from tfsmith import disk
from tfsmith.models.formats import files, tflite
from tfsmith.ops import arguments, lite, loading
from tfsmith.ops import project as projects
from tfsmith.ops.arguments import PathLike, Several
from tfsmith.problems import TfsmithError, diagnose, quoted

# The custom ops that every stock interpreter has.
_STOCK = ("AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess")


def convert_to_lite(
    saved_model: PathLike, output: PathLike | None = None, *, ops: Several, **settings: Any
) -> bytes:
    """Return a SavedModel as a .tflite file's bytes, and write them to `output` if it is given.

    `ops` are the sources, folders or projects of the model's portable ops. Each other keyword sets
    that attribute of the caller's tf.lite.TFLiteConverter, such as `optimizations`. Raises
    TfsmithError for each op, type or attribute that Lite could not run, and then writes nothing.
    """
    model = files.locate(Path(os.path.expanduser(saved_model)))
    folder = str(model.parent)
    names = {op for path in arguments.paths(ops) for op in _load(path)}
    tf = loading.import_tensorflow()
    try:
        signatures = tf.saved_model.load(folder, ["serve"]).signatures.values()
        if refused := _refusals(signatures, names):
            raise TfsmithError(
                *(diagnose("op-not-for-lite", lines, op=op) for op, lines in refused.items())
            )
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        for name, value in {"allow_custom_ops": True, **settings}.items():
            if not hasattr(converter, name):
                raise ValueError(f"tf.lite.TFLiteConverter has no attribute {name}")
            setattr(converter, name, value)
        converted: bytes = converter.convert()
    except TfsmithError:
        raise
    except Exception as error:  # TensorFlow raises many unrelated types, none of them documented
        evidence = quoted(str(error))[:8]
        raise TfsmithError.of("lite-conversion-failed", evidence, path=folder) from error
    # Once custom ops are allowed, the converter also passes any op of TensorFlow's that Lite lacks.
    if "allow_custom_ops" not in settings and (lacking := _unresolved(converted, names)):
        raise TfsmithError.of("lite-lacks-ops", lacking, path=folder)
    if output:
        disk.write(Path(os.path.expanduser(output)), converted)
    return converted


def _load(path: Path) -> list[str]:
    """Returns the ops of a project, which are loaded unless the process already has them."""
    names = [op for project in projects.read_all([path]) for op in lite.build(project).ops]
    loading.import_tensorflow()
    from tensorflow.python.framework import op_def_registry

    if not all(map(op_def_registry.get, names)):
        loading.load(path)
    return names


def _refusals(signatures: Any, names: Collection[str]) -> dict[str, list[str]]:
    refused: dict[str, list[str]] = {}
    for signature in signatures:
        graph = signature.graph.as_graph_def()
        nodes = (*graph.node, *(node for each in graph.library.function for node in each.node_def))
        for node in (node for node in nodes if node.op in names):
            for line in _lacking(node):
                refused[node.op] = list(dict.fromkeys([*refused.get(node.op, ()), line]))
    return refused


def _lacking(node: Any) -> Iterator[str]:
    for name, value in sorted(node.attr.items()):
        for number in filter(None, (value.type, *value.list.type)):
            if number not in lite.DTYPES and not name.startswith("_"):
                yield f"attribute {name} is {loading.import_tensorflow().as_dtype(number).name}"
        if any(b"\0" in text for text in value.list.s):
            yield f"attribute {name} is a list(string) with a NUL byte, which Lite cannot store"


def _unresolved(converted: bytes, names: Collection[str]) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="tfsmith-") as folder:
        (file := Path(folder, "model.tflite")).write_bytes(converted)
        custom = {op.name for op in tflite.read(file).ops if op.custom}
    return sorted(op for op in custom - {*names, *_STOCK} if not op.startswith("Flex"))
