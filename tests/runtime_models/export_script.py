"""Writes one group of models, with seeded weights, into the current folder."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

layers = tf.keras.layers
tf.keras.utils.set_random_seed(1)
random = np.random.default_rng(1)


def sample(shape):
    return random.uniform(-1, 1, shape).astype("f4")


def lite(name, model, form="float"):
    shape = (1, *model.input_shape[1:])
    call = tf.function(lambda x: model(x)).get_concrete_function(tf.TensorSpec(shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([call], model)
    if form != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "int8":
        converter.representative_dataset = lambda: ([sample(shape)] for _ in range(4))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    Path(name).write_bytes(converter.convert())


def function(name, body, *specs):
    module = tf.Module()
    module.call = tf.function(body, input_signature=specs)
    tf.saved_model.save(module, name, signatures=module.call)


def dense():
    hidden = [layers.Dense(64, activation="relu") for _ in range(2)]
    return tf.keras.Sequential([layers.Input((32,)), *hidden, layers.Dense(10, "softmax")])


def convolutional():
    return tf.keras.Sequential(
        [
            layers.Input((32, 32, 3)),
            layers.Conv2D(16, 3, activation="relu"),
            layers.MaxPool2D(),
            layers.Conv2D(32, 3, use_bias=False),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.Flatten(),
            layers.Dense(10, "softmax"),
        ]
    )


def mixed():
    """A layer of each kind that XNNPACK has micro-kernels for."""
    start = layers.Input((16, 16, 8))
    x = layers.DepthwiseConv2D(3, activation="relu")(layers.ZeroPadding2D()(start))
    x = layers.Conv2D(8, 1, activation="sigmoid")(x) * x + start
    x = layers.Conv2DTranspose(8, 2, 2)(layers.AveragePooling2D()(layers.LeakyReLU()(x)))
    x = layers.UpSampling2D(interpolation="bilinear")(layers.MaxPool2D()(x)) - start
    x = layers.Permute((2, 1, 3))(layers.Concatenate()([x, tf.tanh(x), tf.nn.relu6(x + 3) * x / 6]))
    return tf.keras.Model(start, layers.Dense(5, "softmax")(layers.GlobalAveragePooling2D()(x)))


ATTENTION_SHAPES = ([2, 3, 5, 7], [2, 3, 9, 7], [3, 7, 4])


def attention(a, b, c):
    """Each form of the ops that tfsmith adds to the XNNPACK delegate, and some that it must not."""
    weights = tf.constant(sample((3, 7, 6)))
    products = [tf.matmul(a, b, adjoint_b=True), tf.matmul(a, c), tf.matmul(a, weights)]
    products += [tf.matmul(b, b, adjoint_a=True), tf.matmul(c, weights, adjoint_a=True)]
    axes = [(-1, True), (-1, False), ((0, 2), True), ((3, 1), False), (2, True), ((1, 2), False)]
    means = [tf.reduce_mean(a, axis, keep) for axis, keep in axes] + [tf.reduce_mean(c)]
    return [*products, *means, tf.nn.gelu(a), tf.nn.gelu(b, True), tf.math.rsqrt(a + 1.01)]


def small():
    net, conv = dense(), convolutional()
    tf.saved_model.save(net, "dense")
    tf.saved_model.save(conv, "conv")
    call = tf.function(lambda x: conv(x)).get_concrete_function(tf.TensorSpec([None, 32, 32, 3]))
    frozen = convert_variables_to_constants_v2(call).graph.as_graph_def()
    tf.io.write_graph(frozen, ".", "frozen.pb", as_text=False)
    lite("dense.tflite", net)
    lite("dense_dynamic.tflite", net, "dynamic")
    lite("conv.tflite", conv)
    lite("conv_int8.tflite", conv, "int8")
    lite("mixed.tflite", mixed())
    lite("mixed_int8.tflite", mixed(), "int8")

    def loop(x, word):
        _, x = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x * x), (0, x))
        return {"power": x, "joined": tf.strings.join([word, word])}

    function("loop", loop, tf.TensorSpec([None, None], tf.float64), tf.TensorSpec([2], tf.string))
    words = tf.TensorSpec([2], tf.string)
    function("text", lambda x: tf.strings.upper(tf.strings.strip(x), encoding="utf-8"), words)
    function("compiled", tf.function(lambda x: x + x, jit_compile=True), tf.TensorSpec([2]))

    call = tf.function(attention).get_concrete_function(*map(tf.TensorSpec, ATTENTION_SHAPES))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([call], tf.Module())
    Path("attention.tflite").write_bytes(converter.convert())

    erf = tf.function(tf.math.erf).get_concrete_function(tf.TensorSpec([2]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([erf], tf.Module())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.SELECT_TF_OPS]
    Path("flex.tflite").write_bytes(converter.convert())


def transformer(length=128, width=256, depth=4):
    x = start = layers.Input((length, width))
    for _ in range(depth):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, width // 4)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(x)))
    return tf.keras.Model(start, x)


def large():
    net = tf.keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    # Untrained, its activations would vanish. One batch gives each normalization true statistics.
    for layer in net.layers:
        layer.momentum = 0.0
    net(sample((4, 224, 224, 3)), training=True)
    lite("mobilenet.tflite", net)
    lite("mobilenet_int8.tflite", net, "int8")
    lite("transformer.tflite", transformer())
    lite("prelu.tflite", with_prelu())


def prelu():
    return layers.PReLU(tf.keras.initializers.Constant(0.25), shared_axes=[1, 2])


def with_prelu():
    """Narrow residual blocks, as models of faces and hands have them."""
    start = layers.Input((192, 192, 3))
    x = start
    for channels in (16, 32, 64, 128):
        x = prelu()(layers.Conv2D(channels, 3, 2, "same")(x))
        for _ in range(3):
            x = prelu()(
                x + layers.Conv2D(channels, 1)(layers.DepthwiseConv2D(3, padding="same")(x))
            )
    return tf.keras.Model(start, layers.GlobalAveragePooling2D()(x))


def kernels():
    """One model for each kind of XNNPACK's hot kernels, small enough for the processor's cache."""
    kinds = {
        "gemm": lambda x: layers.Conv2D(64, 1)(x),
        "igemm": lambda x: layers.Conv2D(64, 3, padding="same")(x),
        "dwconv3": lambda x: layers.DepthwiseConv2D(3, padding="same")(x),
        "dwconv5": lambda x: layers.DepthwiseConv2D(5, padding="same")(x),
        "maxpool": lambda x: layers.MaxPool2D(3, 1, "same")(x),
        "add": lambda x: x + sample((1, 24, 24, 64)),
        "mul": lambda x: x * sample((1, 24, 24, 64)),
        "prelu": lambda x: prelu()(x),
        "leakyrelu": lambda x: layers.LeakyReLU()(x),
        "sigmoid": tf.sigmoid,
        "hardswish": lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
        "softmax": tf.nn.softmax,
    }
    for name, layer in kinds.items():
        x = start = layers.Input((24, 24, 64))
        for _ in range(4):
            x = layers.Permute((2, 1, 3))(layer(x)) if name in ("add", "mul") else layer(x)
        lite(f"{name}_float.tflite", tf.keras.Model(start, x))
        if name not in ("prelu", "hardswish", "softmax"):  # the delegate takes these as floats only
            lite(f"{name}_int8.tflite", tf.keras.Model(start, x), "int8")


globals()[sys.argv[1]]()
