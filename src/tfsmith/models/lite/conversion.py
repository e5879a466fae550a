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
        _require_fit_for_lite(signatures, names)
        converted = _convert(tf, folder, settings)
    except TfsmithError:
        raise
    except Exception as error:  # TensorFlow raises many unrelated types, none of them documented
        evidence = quoted(str(error))[:8]
        raise TfsmithError.of("lite-conversion-failed", evidence, path=folder) from error
    # Once custom ops are allowed, the converter also passes any op of TensorFlow's that Lite lacks.
    if "allow_custom_ops" not in settings:
        lacking = _unresolved(converted, names)
        if lacking:
            raise TfsmithError.of("lite-lacks-ops", lacking, path=folder)
    if output:
        disk.write(Path(os.path.expanduser(output)), converted)
    return converted


def _load(path: Path) -> list[str]:
    """Load a project's ops, unless the process already has them, and return their names."""
    names = [op for project in projects.read_all([path]) for op in lite.build(project).ops]
    loading.import_tensorflow()
    from tensorflow.python.framework import op_def_registry

    if not all(map(op_def_registry.get, names)):
        loading.load(path)
    return names


def _convert(tf: Any, folder: str, settings: dict[str, Any]) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(folder)
    for name, value in {"allow_custom_ops": True, **settings}.items():
        if not hasattr(converter, name):
            raise ValueError(f"tf.lite.TFLiteConverter has no attribute {name}")
        setattr(converter, name, value)
    converted: bytes = converter.convert()
    return converted


def _require_fit_for_lite(signatures: Any, ops: Collection[str]) -> None:
    """Raise TfsmithError if a node of one of these ops has an attribute that Lite cannot take."""
    refused: dict[str, list[str]] = {}
    for node in _nodes(signatures):
        if node.op in ops:
            for line in _unfit_attributes(node):
                refused.setdefault(node.op, []).append(line)
    diagnoses = [
        diagnose("op-not-for-lite", dict.fromkeys(lines), op=op) for op, lines in refused.items()
    ]
    if diagnoses:
        raise TfsmithError(*diagnoses)


def _nodes(signatures: Any) -> Iterator[Any]:
    for signature in signatures:
        graph = signature.graph.as_graph_def()
        yield from graph.node
        for function in graph.library.function:
            yield from function.node_def


def _unfit_attributes(node: Any) -> Iterator[str]:
    for name, value in sorted(node.attr.items()):
        for number in filter(None, (value.type, *value.list.type)):
            if number not in lite.DTYPES and not name.startswith("_"):
                yield f"attribute {name} is {loading.import_tensorflow().as_dtype(number).name}"
        if any(b"\0" in text for text in value.list.s):
            yield f"attribute {name} is a list(string) with a NUL byte, which Lite cannot store"


def _unresolved(converted: bytes, names: Collection[str]) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="tfsmith-") as folder:
        file = Path(folder, "model.tflite")
        file.write_bytes(converted)
        custom = {op.name for op in tflite.read(file).ops if op.custom}
    unknown = custom.difference(names, tflite.STOCK_CUSTOM_OPS)
    return sorted(op for op in unknown if not op.startswith("Flex"))
