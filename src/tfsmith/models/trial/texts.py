"""Chooses the text for a string input, from the ops that it reaches in the graph."""

import base64
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from tfsmith.models.graphs.graph import Graph
from tfsmith.models.trial import samples
from tfsmith.runtime import messages
from tfsmith.shipped import graphs

_FLOAT = 1
_INT64 = 9
_BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
_JPEG_OPS = ("DecodeJpeg", "DecodeAndCropJpeg", "ExtractJpegShape", "DecodeImage")

Place = tuple[str, str]
"""A function's name, or "" for the main graph, and a node or an argument in it."""


class Texts:
    """The flow of tensors through a graph and its functions."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        definition = graph.meta.graph_def
        self._functions = graphs.functions_of(definition)
        self._nodes: dict[Place, Any] = {}
        self._next = defaultdict[Place, list[Place]](list)
        self._origins: dict[Place, Place] = {}  # what a function's argument is given
        self._add("", definition.node)
        for name, function in self._functions.items():
            self._add(name, function.node_def)

    def for_input(self, tensor: str, fetches: Iterable[str]) -> list[bytes]:
        """Return the texts to try, likeliest first. Another signature may read it otherwise."""
        running = {node.name for node in self._graph.ancestors(fetches)}
        reached = list(self._reached(("", graphs.node_name(tensor)), running))
        ops = {self._nodes[place].op for place in reached}
        inner = _decodable(ops)
        if "DecodeBase64" in ops:
            inner = [base64.urlsafe_b64encode(text) for text in inner]
        for place in reached:
            node = self._nodes[place]
            if node.op in ("ParseExample", "ParseExampleV2", "ParseSingleExample"):
                return [self._example(place, text) for text in inner]
            if node.op == "DecodeCSV":
                delimiter = node.attr["field_delim"].s if "field_delim" in node.attr else b","
                return [delimiter.join([b"1"] * len(node.attr["OUT_TYPE"].list.type))]
        return inner

    def _add(self, scope: str, nodes: Any) -> None:
        for node in nodes:
            self._nodes[scope, node.name] = node
            sources = [(scope, graphs.node_name(one)) for one in node.input if one[0] != "^"]
            for source in sources:
                self._next[source].append((scope, node.name))
            passed = sources[1:] if node.op in _BRANCHES else sources
            for callee in filter(self._functions.__contains__, graphs.callees(node)):
                arguments = self._functions[callee].signature.input_arg
                for source, argument in zip(passed, arguments, strict=False):
                    self._next[source].append((callee, argument.name))
                    self._origins[callee, argument.name] = source

    def _reached(self, start: Place, running: Collection[str]) -> Iterator[Place]:
        seen = {start}
        waiting = [start]
        for place in waiting:  # the list grows
            scope, name = place
            if not scope and name not in running:
                continue
            new = [one for one in self._next[place] if one not in seen]
            seen.update(new)
            waiting += new
            if place in self._nodes:
                yield place

    def _strings(self, scope: str, reference: str) -> list[bytes]:
        """Return the strings of a constant."""
        place = (scope, graphs.node_name(reference))
        node = self._nodes.get(self._origins.get(place, place))
        if not node or node.op != "Const":
            return []
        return list(node.attr["value"].tensor.string_val)

    def _example(self, place: Place, text: bytes) -> bytes:
        """Return a tf.Example with each dense feature that a parser asks for."""
        node = self._nodes[place]
        types = node.attr["Tdense"].list.type
        keys = list(node.attr["dense_keys"].list.s) if "dense_keys" in node.attr else []
        if node.op == "ParseExampleV2":
            keys = self._strings(place[0], node.input[3])
        elif node.op == "ParseExample":
            first = 2 + node.attr["Nsparse"].i
            for reference in node.input[first : first + len(types)]:
                keys += self._strings(place[0], reference)
        example = messages.message("tensorflow.Example")()
        shapes = node.attr["dense_shapes"].list.shape
        for key, dtype, shape in zip(keys, types, shapes, strict=False):
            count = math.prod(abs(dim.size) for dim in shape.dim)
            feature = example.features.feature[key.decode(errors="replace")]
            if dtype == _FLOAT:
                feature.float_list.value.extend([0.5] * count)
            elif dtype == _INT64:
                feature.int64_list.value.extend([1] * count)
            else:
                feature.bytes_list.value.extend([text] * count)
        return bytes(example.SerializeToString())


def _decodable(ops: set[str]) -> list[bytes]:
    if not ops.isdisjoint(_JPEG_OPS):
        return [samples.jpeg()]
    if "DecodePng" in ops:
        return [samples.png()]
    if "DecodeWav" in ops:
        return [samples.wave()]
    if "DecodeRaw" in ops:
        return [bytes(64)]
    return list(samples.TEXTS)
