"""Exports small models that tell engines apart, each also as a .tflite file where it converts."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

random = np.random.default_rng(2)
Spec = tf.TensorSpec


def write(name, body, spec, *weights):
    root = tf.Module()
    root.weights = weights
    function = tf.function(lambda x: {"y": body(x)}, autograph=False)
    tf.saved_model.save(root, name, function.get_concrete_function(spec))
    converter = tf.lite.TFLiteConverter.from_saved_model(name)
    converter.allow_custom_ops = True
    Path(f"{name}.tflite").write_bytes(converter.convert())


def checked(x):
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(x < 100), [x])]):
        return 2 * x


ROWS = Spec([None, 2], name="x")
matrix = tf.Variable(random.normal(size=(2, 3)).astype("f4"))
table = tf.Variable(random.normal(size=(50, 2)).astype("f4"))
total = tf.Variable(0.0)
write("dense", lambda x: tf.nn.softmax(x @ matrix), ROWS, matrix)
write("lookup", lambda x: tf.gather(table, x), Spec([None, 3], tf.int32, "x"), table)
INDEX = Spec([1], tf.int32, "x")
write("entry", lambda x: table[x[0]], INDEX, table)
write("marks", lambda x: tf.math.unsorted_segment_sum(table[:1], x, 50), INDEX, table)
write("checked", checked, ROWS)
write("counter", lambda x: x + total.assign_add(1.0), ROWS, total)
for factor in (2, 3):
    write(f"times{factor}", lambda x, factor=factor: factor * x, ROWS)
write("plus_one", tf.load_op_library(sys.argv[1]).plus_one, ROWS)

# Only Keras 2 converts to Lite's fused LSTM, whose state outlives a call.
layers = [tf.keras.Input((3, 2), batch_size=1), tf.keras.layers.LSTM(2)]
fused = tf.lite.TFLiteConverter.from_keras_model(tf.keras.Sequential(layers))
Path("lstm.tflite").write_bytes(fused.convert())
