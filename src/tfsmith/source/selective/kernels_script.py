# mypy: ignore-errors
"""Lists the kernels that a session needs for one model. It runs under the stock TensorFlow.

Arguments: the graph's file, the answer's file and, for a SavedModel, its tags. The variable
OP_LIBRARIES has the path of a library of custom ops on each line. With TF_ENABLE_ONEDNN_OPTS=1, the
kernels are those of a session that uses oneDNN.
"""

import functools
import json
import os
import sys

import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import kernels as kernel_registry
from tensorflow.python.framework import op_def_registry
from tensorflow.python.grappler import tf_optimizer
from tensorflow.python.util import _pywrap_kernel_registry

# A session adds these to any graph. _Arg and _Retval are in every build.
ALWAYS = ("Const", "Identity", "NoOp", "Placeholder", "_Recv", "_Send")
BUILT_IN = ("_Arg", "_Retval")
# A caller that fetches one output alone can get other fusions than one that fetches them all.
FETCHED_ALONE = 8
# oneDNN's kernels have this label. Its ops for training and for quantized types have these words.
ONEDNN_LABEL = "MklNameChangeOp"
ONEDNN_VARIANTS = ("Backprop", "Grad", "Quantize", "3D")
CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


def load(file, tags):
    with open(file, "rb") as stream:
        data = stream.read()
    if tags is None:
        return tf.compat.v1.MetaGraphDef(graph_def=tf.compat.v1.GraphDef.FromString(data))
    saved = saved_model_pb2.SavedModel()
    if file.endswith(".pbtxt"):
        text_format.Parse(data.decode("utf-8-sig"), saved)
    else:
        saved.ParseFromString(data)
    return next(one for one in saved.meta_graphs if ",".join(one.meta_info_def.tags) == tags)


def node_of(tensor):
    return tensor.lstrip("^").partition(":")[0]


def functions_in(attributes):
    for value in attributes.values():
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield function.name
            yield from functions_in(function.attr)


def needed_for(graph, fetches):
    """The nodes that computing `fetches` runs, with those of the functions that they call."""
    waiting = {node.name: node for node in graph.node}
    functions = {each.signature.name: each for each in graph.library.function}
    names, nodes = list(map(node_of, fetches)), []
    while names:
        if node := waiting.pop(names.pop(), None):
            nodes.append(node)
            names += map(node_of, node.input)
    for node in nodes:  # the list grows
        for name in (node.op, *functions_in(node.attr)):
            if name in functions:
                nodes += functions.pop(name).node_def
    return nodes


def optimized(graph, fetches):
    """Yields the graph as the optimizer leaves it, and as it is part of the way there.

    An op that it makes and then folds into a constant needs a kernel too.
    """
    meta = tf.compat.v1.MetaGraphDef(graph_def=graph)
    functions = meta.graph_def.library.function
    for node in (*meta.graph_def.node, *(node for each in functions for node in each.node_def)):
        node.device = CPU  # a session places the nodes first, and only placed ones are fused
    meta.collection_def["train_op"].node_list.value.extend(sorted(set(map(node_of, fetches))))
    for options in ({}, {"meta_optimizer_iterations": "ONE"}, {"constant_folding": "OFF"}):
        config = tf.compat.v1.ConfigProto(graph_options={"rewrite_options": options})
        yield tf_optimizer.OptimizeGraph(config, meta, verbose=False)


def tensors(info):
    if info.HasField("coo_sparse"):
        return [value for _, value in info.coo_sparse.ListFields()]
    parts = info.composite_tensor.components
    return [name for part in parts for name in tensors(part)] or [info.name]


def feed(tensor, dtype, shape):
    return {"tensor": tensor, "dtype": dtype, "shape": [each.size for each in shape.dim]}


def signatures(meta):
    for name, signature in sorted(meta.signature_def.items()):
        if name.startswith("__saved_model_"):
            continue
        inputs = [info for _, info in sorted(signature.inputs.items())]
        fetches = [one for _, info in sorted(signature.outputs.items()) for one in tensors(info)]
        dense = [feed(info.name, info.dtype, info.tensor_shape) for info in inputs if info.name]
        obstacle = None if len(dense) == len(inputs) else "it takes a sparse or ragged input"
        yield {"name": name, "feeds": dense, "fetches": fetches, "obstacle": obstacle}


def whole_graph(graph):
    """A frozen graph names no signature: it takes its placeholders, and gives its last nodes."""
    used = {node_of(name) for node in graph.node for name in node.input}
    feeds = [
        feed(node.name + ":0", node.attr["dtype"].type, node.attr["shape"].shape)
        for node in graph.node
        if node.op == "Placeholder"
    ]
    fetches = [
        node.name + ":0"
        for node in graph.node
        if node.name not in used
        and node.input
        and getattr(op_def_registry.get(node.op), "output_arg", True)
    ]
    return {"name": "", "feeds": feeds, "fetches": fetches}


def run_at_load(meta):
    yield meta.saver_def.restore_op_name
    if "__saved_model_init_op" in meta.signature_def:
        outputs = meta.signature_def["__saved_model_init_op"].outputs
        yield from (info.name for info in outputs.values())
    for key in ("saved_model_main_op", "legacy_init_op"):
        if key in meta.collection_def:
            yield from meta.collection_def[key].node_list.value


def damage(file):
    """Reads every weight, which checks it against its CRC. Returns the first failure, if any."""
    prefix = os.path.join(os.path.dirname(file), "variables", "variables")
    try:
        reader = tf.train.load_checkpoint(prefix) if os.path.exists(prefix + ".index") else None
        for name, dtype in reader.get_variable_to_dtype_map().items() if reader else ():
            if dtype != tf.variant:
                reader.get_tensor(name)
    except (tf.errors.OpError, IndexError, RuntimeError) as error:
        return str(error)
    return None


class Kernels:
    def __init__(self):
        self.found, self.lacking, self.seen = set(), set(), set()

    def add(self, nodes, graph):
        functions = {each.signature.name for each in graph.library.function}
        for node in nodes:
            if node.op not in functions and node.op not in BUILT_IN:
                self.add_node(node)

    def add_node(self, node):
        definition = op_def_registry.get(node.op)
        if definition is None:
            self.lacking.add(node.op + ", which is a custom op or one of a later release")
            return
        if "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b:
            self.lacking.add("a function with jit_compile=True, which needs XLA")
        # A SavedModel leaves out the attributes that have their default value.
        bare, types = tf.compat.v1.NodeDef(op=node.op, device=CPU), []
        for attribute in definition.attr:
            given = attribute.name in node.attr
            value = node.attr[attribute.name] if given else attribute.default_value
            if attribute.type in ("type", "list(type)"):
                bare.attr[attribute.name].CopyFrom(value)
            if attribute.type == "type" and value.type:
                types.append(tf.as_dtype(value.type).base_dtype.name)
        key = bare.SerializeToString(deterministic=True)
        if key in self.seen:
            return
        self.seen.add(key)
        name = _pywrap_kernel_registry.TryFindKernelClass(key).decode()
        if not name:  # the optimizer makes some of oneDNN's ops itself
            name = onednn_class(bare)
        if name:
            typed = ", ".join(types) if "<" in name else ""
            self.found.add((node.op, typed, name.replace(" ", "")))
            self.add_onednn(bare, typed)
        else:
            self.lacking.add(f"{node.op}, which has no CPU kernel for {', '.join(types) or 'it'}")

    def add_onednn(self, node, typed):
        """A session swaps nodes for oneDNN's after the optimizer, where no graph can be read."""
        for op in onednn_ops(node.op):
            twin = tf.compat.v1.NodeDef(op=op, device=CPU, attr=dict(node.attr))
            for paddings in (tf.int32, tf.int64):  # of a Pad that is merged into a convolution
                twin.attr["Tpaddings"].type = paddings.as_datatype_enum
                if name := onednn_class(twin):
                    self.found.add((op, typed, name.replace(" ", "")))


def onednn_class(node):
    labelled = tf.compat.v1.NodeDef()
    labelled.CopyFrom(node)
    labelled.attr["_kernel"].s = ONEDNN_LABEL.encode()
    return _pywrap_kernel_registry.TryFindKernelClass(labelled.SerializeToString()).decode()


@functools.cache
def onednn_ops(op):
    """Returns the ops of oneDNN that a node of this op may become, alone or merged with others."""
    if os.environ["TF_ENABLE_ONEDNN_OPTS"] != "1":
        return []
    name = op.lstrip("_").replace("DepthwiseConv2dNative", "DepthwiseConv2d")
    others = [word for word in ONEDNN_VARIANTS if word not in name]
    every = kernel_registry.get_all_registered_kernels().kernel
    found = {each.op for each in every if each.label == ONEDNN_LABEL and name in each.op}
    return [each for each in found if not any(word in each for word in others)]


def main(file, answer, tags=None):
    for library in os.environ["OP_LIBRARIES"].splitlines():
        tf.load_op_library(library)
    meta = load(file, tags)
    graph = meta.graph_def
    calls = [whole_graph(graph)] if tags is None else list(signatures(meta))
    runs = {(name,) for name in run_at_load(meta) if name}
    for call in calls:
        runs |= {tuple(call["fetches"]), *((one,) for one in call["fetches"][:FETCHED_ALONE])}
    kernels = Kernels()
    float32 = tf.compat.v1.AttrValue(type=tf.float32.as_datatype_enum)
    floats = dict.fromkeys(("T", "dtype", "tensor_type"), float32)
    kernels.add([tf.compat.v1.NodeDef(op=op, attr=floats) for op in ALWAYS], graph)
    kernels.add(graph.node, graph)  # a session places each of them, even one that never runs
    for fetches in runs:
        kernels.add(needed_for(graph, fetches), graph)
    lacking = sorted(kernels.lacking)
    for fetches in () if lacking else filter(None, runs):
        for rewritten in optimized(graph, fetches):
            kernels.add(needed_for(rewritten, fetches), rewritten)
    found = [dict(zip(("op", "types", "class_name"), one, strict=True)) for one in kernels.found]
    damaged = None if tags is None else damage(file)
    with open(answer, "w", encoding="utf-8") as stream:
        json.dump({"kernels": found, "lacking": lacking, "calls": calls, "damage": damaged}, stream)


main(*sys.argv[1:])
