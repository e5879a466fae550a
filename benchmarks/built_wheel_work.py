"""Does each piece of work that it reads the name of, and prints its median time and its answer."""

import functools
import json
import statistics
import sys
import time

import numpy as np
import tensorflow as tf

SECONDS = 0.2
layers = tf.keras.layers


def values(*shape, dtype="f4"):
    return tf.constant(np.random.default_rng(shape).uniform(0.1, 1, shape).astype(dtype))


def indices(limit, count):
    return tf.constant(np.random.default_rng(0).integers(0, limit, count))


def graph(function, *inputs):
    """The inputs are arguments, so that nothing is folded into a constant."""
    return functools.partial(tf.function(function), *inputs)


def training_step():
    tf.keras.utils.set_random_seed(1)
    model = tf.keras.Sequential([layers.Input((32, 32, 3))])
    for filters in (32, 64, 128):
        model.add(layers.Conv2D(filters, 3, padding="same"))
        for layer in (layers.BatchNormalization(), layers.ReLU(), layers.MaxPool2D()):
            model.add(layer)
    model.add(layers.Flatten())
    model.add(layers.Dense(10))
    model.compile("adam", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return graph(
        lambda *batch: model.train_step(batch)["loss"], values(32, 32, 32, 3), indices(10, 32)
    )


def transformer(length=128, width=256):
    tf.keras.utils.set_random_seed(1)
    x = start = layers.Input((length, width))
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, width // 4)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(x)))
    return graph(tf.keras.Model(start, x), values(4, length, width))


def maths(x):
    return tf.tanh(x) * tf.exp(-x) + tf.sigmoid(x) * tf.math.log1p(x) + tf.sqrt(x) * tf.sin(x)


def pipeline():
    picture = tf.image.resize(values(20, 20, 3) * 255, (320, 320))
    feature = tf.train.Feature(
        bytes_list={"value": [tf.io.encode_jpeg(tf.cast(picture, tf.uint8)).numpy()]}
    )
    record = tf.train.Example(features={"feature": {"image": feature}}).SerializeToString()

    def prepare(text):
        parsed = tf.io.parse_single_example(text, {"image": tf.io.FixedLenFeature([], tf.string)})
        image = tf.image.resize(tf.io.decode_jpeg(parsed["image"]), (224, 224))
        return tf.image.flip_left_right(image) / 255

    records = tf.data.Dataset.from_tensor_slices([record] * 64).shuffle(64, seed=1)
    batches = records.map(prepare, tf.data.AUTOTUNE).batch(16).prefetch(2)
    return lambda: sum(tf.reduce_mean(batch) for batch in batches)


def images():
    return values(8, 56, 56, 64)


def matrix(dtype="f4"):
    return values(1024, 1024, dtype=dtype)


WORK = {
    "matmul": lambda: graph(tf.matmul, values(2000, 2000), values(2000, 2000)),
    "a CNN's training step": training_step,
    "a transformer's inference": transformer,
    "element-wise maths": lambda: graph(maths, matrix()),
    "a tf.data pipeline": pipeline,
}
KERNELS = {
    "MatMul, double": lambda: graph(tf.matmul, matrix("f8"), matrix("f8")),
    "BatchMatMul": lambda: graph(tf.matmul, values(64, 128, 64), values(64, 64, 128)),
    "Conv2D": lambda: graph(
        lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), images(), values(3, 3, 64, 64)
    ),
    "DepthwiseConv2d": lambda: graph(
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME"), images(), values(3, 3, 64, 1)
    ),
    "MaxPool": lambda: graph(lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), images()),
    "AvgPool": lambda: graph(lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"), images()),
    "BiasAdd": lambda: graph(tf.nn.bias_add, images(), values(64)),
    "Mul, broadcast": lambda: graph(tf.multiply, images(), values(8, 1, 56, 1)),
    "Select": lambda: graph(lambda x: tf.where(x > 0.5, x, -x), matrix()),
    "Cast": lambda: graph(lambda x: tf.cast(x, tf.float16), matrix()),
    "Softmax": lambda: graph(tf.nn.softmax, matrix()),
    "Sum of rows": lambda: graph(lambda x: tf.reduce_sum(x, 1), matrix()),
    "Max of columns": lambda: graph(lambda x: tf.reduce_max(x, 0), matrix()),
    "ArgMax": lambda: graph(lambda x: tf.argmax(x, 1), matrix()),
    "Cumsum": lambda: graph(lambda x: tf.cumsum(x, 1), matrix()),
    "Transpose": lambda: graph(lambda x: tf.transpose(x, [0, 3, 1, 2]), images()),
    "Pad": lambda: graph(lambda x: tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), images()),
    "StridedSlice": lambda: graph(lambda x: x[:, ::2, ::2], images()),
    "Gather": lambda: graph(tf.gather, matrix(), indices(1024, 4096)),
    "UnsortedSegmentSum": lambda: graph(
        lambda x, ids: tf.math.unsorted_segment_sum(x, ids, 50), matrix(), indices(50, 1024)
    ),
    "TopK": lambda: graph(lambda x: tf.math.top_k(x, 10).values, matrix()),
    "ResizeBilinear": lambda: graph(lambda x: tf.image.resize(x, (80, 80)), images()),
    "RandomNormal": lambda: graph(
        lambda seed: tf.random.stateless_normal([1024, 1024], seed), indices(9, 2)
    ),
    "RFFT": lambda: graph(lambda x: tf.abs(tf.signal.rfft(x)), values(256, 1024)),
    "Cholesky": lambda: graph(
        lambda x: tf.linalg.cholesky(x + 512 * tf.eye(512)), values(512, 512)
    ),
}


@functools.cache
def prepared(name):
    call = (WORK | KERNELS)[name]()
    return call, float(np.abs(np.asarray(call(), "f8")).mean())


print(json.dumps({"work": list(WORK), "kernels": list(KERNELS)}), flush=True)
for line in sys.stdin:
    call, answer = prepared(line.strip())
    times = []
    while len(times) < 3 or sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print(json.dumps([statistics.median(times), answer]), flush=True)
