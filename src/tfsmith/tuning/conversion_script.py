"""Runs under the user's TensorFlow: writes the copy of a SavedModel that an engine runs."""
# mypy: ignore-errors

import json
import re
import sys

import tensorflow as tf

LOOKUPS = ("GatherV2", "GatherNd")


def lite(question):
    converter = tf.lite.TFLiteConverter.from_saved_model(
        question["model"], question["signatures"], set(question["tags"])
    )
    converter.allow_custom_ops = bool(question["libraries"])
    converted = converter.convert()
    with open(question["copy"], "wb") as file:
        file.write(converted)


def saved_model(question):
    loaded = tf.saved_model.load(question["model"], question["tags"])
    signatures = {
        name: _frozen(loaded.signatures[name], compiles=question["engine"] == "xla")
        for name in question["signatures"]
    }
    tf.saved_model.save(tf.Module(), question["copy"], signatures)


def _compiled(function):
    """Return a frozen function that XLA compiles whole, with its loops.

    Lookups are left to TensorFlow's kernels, as XLA's take an index that is out of range.
    """
    results = [op.outputs[0] for op in function.graph.get_operations() if op.type in LOOKUPS]
    looked_up = [tensor for tensor in results if tensor.dtype.is_floating]
    if not looked_up:
        return _for_any_values(function)
    look_up = function.prune(function.inputs, looked_up)
    rest = function.prune([*function.inputs, *looked_up], function.outputs)
    compiled = _for_any_values(rest)
    return lambda *inputs: compiled(*inputs, *look_up(*inputs))


def _for_any_values(function):
    """Return it for XLA. Raises ValueError if XLA would compile it again for each new value.

    XLA makes a constant of an input that decides a size or a slice, which is then no parameter.
    """
    compiled = tf.function(function, autograph=False, jit_compile=True)
    ones = [tf.ones([size or 1 for size in one.shape], one.dtype) for one in function.inputs]
    hlo = compiled.experimental_get_compiler_ir(*ones)(stage="hlo")
    parameters = re.search(r"^ENTRY \S+ \((.*)\) ->", hlo, re.MULTILINE).group(1)
    if parameters.count(":") < len(ones):
        raise ValueError("XLA would compile it again for each new value of an input")
    return compiled


def _frozen(signature, *, compiles):
    """Return a signature whose variables are constants, with the same inputs and outputs."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    function = convert_variables_to_constants_v2(signature, lower_control_flow=False)
    if compiles:
        function = _compiled(function)
    specs = signature.structured_input_signature[1]
    names = signature._arg_keywords

    def call(**given):
        outputs = function(*(given[name] for name in names))
        return tf.nest.pack_sequence_as(signature.structured_outputs, tf.nest.flatten(outputs))

    return tf.function(call, autograph=False).get_concrete_function(**specs)


def main(question):
    """Return why the copy cannot be made, or None if it is."""
    try:
        for library in question["libraries"]:
            tf.load_op_library(library)
        write = lite if question["engine"] == "lite" else saved_model
        write(question)
    except Exception as error:  # TensorFlow raises many unrelated types
        return str(error) or type(error).__name__
    return None


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as asked, open(sys.argv[2], "w") as answer:
        json.dump(main(json.load(asked)), answer)
