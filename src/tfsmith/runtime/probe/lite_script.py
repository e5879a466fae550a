# mypy: ignore-errors
"""Finds which versions of each built-in op a TensorFlow Lite interpreter has.

No interpreter lists them, but each refuses a model that names an op version that it lacks, even
if no node uses it. So this offers it one tiny model for each op and version.
"""

import ctypes
import importlib
import json
import os
import struct
import sys
import types

CODES = 256
CUSTOM = 32  # the code of every custom op
LAST_OLD_CODE = 127  # the field that old interpreters read holds no more
MAX_VERSION = 64
SCHEMA_VERSION = 3
OFFSET = 0  # a field that is filled in when what it points to is written


class FlatBuffer(object):
    """Writes front to back. A `slot` is the place of an offset that is to point at a new part."""

    def __init__(self):
        self.data = bytearray(b"\0\0\0\0TFL3")

    def table(self, slot, *fields):
        """Add a table, and return the place of each field. One is 4 bytes, or None if absent."""
        vtable = len(self.data)
        places = [0 if field is None else 4 + 4 * at for at, field in enumerate(fields)]
        vtable_size = 4 + 2 * len(fields)
        table_size = 4 + 4 * len(fields)
        self._add("H", vtable_size, table_size, *places)
        self.data.extend(b"\0" * (-len(self.data) % 4))
        self._point_here(slot)
        start = len(self.data)
        self._add("i", start - vtable, *[field or 0 for field in fields])
        return [start + place for place in places]

    def vector(self, slot, length):
        """Add a vector of offsets, and return the place of its last element."""
        self._point_here(slot)
        self._add("I", length, *[OFFSET] * length)
        return len(self.data) - 4

    def _add(self, form, *numbers):
        self.data.extend(struct.pack("<%d%s" % (len(numbers), form), *numbers))

    def _point_here(self, slot):
        struct.pack_into("<I", self.data, slot, len(self.data) - slot)


def model(code, version):
    """Return a model with one op code, one empty subgraph and one empty buffer."""
    file = FlatBuffer()
    _, codes, subgraphs, _, buffers = file.table(0, SCHEMA_VERSION, OFFSET, OFFSET, None, OFFSET)
    file.table(file.vector(codes, 1), min(code, LAST_OLD_CODE), None, version, code)
    # A subgraph starts with its tensors, inputs, outputs and operators.
    for slot in file.table(file.vector(subgraphs, 1), OFFSET, OFFSET, OFFSET, OFFSET):
        file.vector(slot, 0)
    file.table(file.vector(buffers, 1))
    return bytes(file.data)


def stand_in(name, folder=None, **content):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(content, __path__=[folder] if folder else [])


def skip_the_rest_of_tensorflow(package):
    """Let the interpreter's module be imported alone, in a tenth of the time."""
    for name in ("", ".lite", ".lite.python", ".python", ".python.util", ".python.platform"):
        stand_in("tensorflow" + name, os.path.join(package, *name.split(".")))

    class Metrics(object):
        def increase_counter_interpreter_creation(self):
            pass

    metrics = types.ModuleType("metrics")
    metrics.TFLiteMetrics = Metrics
    stand_in("tensorflow.lite.python.metrics", metrics=metrics)
    sys.modules["tensorflow.lite.python"].metrics_nonportable = metrics
    stand_in("tensorflow.python.util.tf_export", tf_export=lambda *a, **k: lambda kept: kept)


def in_python(name):
    interpreter = importlib.import_module(name).Interpreter

    def accepts(data):
        try:
            interpreter(model_content=data)
        except ValueError:
            return False
        return True

    return accepts


def in_library(path):
    api = ctypes.CDLL(path)
    pointer = ctypes.c_void_p
    api.TfLiteModelCreate.restype = pointer
    api.TfLiteInterpreterCreate.restype = pointer
    api.TfLiteModelCreate.argtypes = [ctypes.c_char_p, ctypes.c_size_t]
    api.TfLiteInterpreterCreate.argtypes = [pointer, pointer]

    def accepts(data):
        loaded = api.TfLiteModelCreate(data, len(data))
        return bool(loaded and api.TfLiteInterpreterCreate(loaded, None))

    return accepts


def versions(accepts, code):
    """Return an op's versions. They have no gaps, and the first is 1 or 2."""
    if code == CUSTOM:
        return []
    found = []
    for version in range(1, MAX_VERSION):
        if accepts(model(code, version)):
            found.append(version)
        elif version > 1:
            break
    return found


def main():
    with open(sys.argv[1], "rb") as file:
        question = json.loads(file.read().decode("utf-8"))
    if question["package"]:
        skip_the_rest_of_tensorflow(question["package"])
    if question["library"]:
        accepts = in_library(question["library"])
    else:
        accepts = in_python(question["module"])
    with open(sys.argv[2], "w") as file:
        json.dump([versions(accepts, code) for code in range(CODES)], file)
    os._exit(0)


if __name__ == "__main__":
    main()
