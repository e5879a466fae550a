"""Runs under real TensorFlow: says, line by line, what it makes of a TensorProto or a value."""

import json
import sys

import tensorflow as tf
from tensorflow.core.framework import tensor_pb2

for line in sys.stdin:
    kind, *arguments = json.loads(line)
    if kind == "parse":
        data = bytes.fromhex(arguments[0])
        tensor = tf.io.parse_tensor(
            data, tf.as_dtype(tensor_pb2.TensorProto.FromString(data).dtype)
        )
    elif arguments[1] == "bfloat16":
        tensor = tf.constant(tf.constant(arguments[0], "float32").numpy().astype("bfloat16"))
    else:
        tensor = tf.constant(*arguments)
    memory = (
        [item.hex() for item in tf.reshape(tensor, [-1]).numpy()]
        if tensor.dtype == tf.string
        else tensor.numpy().tobytes().hex()
    )
    written = tf.make_tensor_proto(tensor.numpy(), tensor.dtype).SerializeToString().hex()
    print(
        json.dumps({"shape": tensor.shape.as_list(), "memory": memory, "proto": written}),
        flush=True,
    )
