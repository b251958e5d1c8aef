"""Exposes the intermediate values of a model as its outputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import helper

from glbackend.errors import UnsupportedError


class Producer(NamedTuple):
    position: int  # the node's index in the main graph; the fields are keys of the command line's JSON
    op: str
    node: str


class Probe:
    """`producers` lists, in order, the computed values of the main graph that have a consumer."""

    def __init__(self, path: Path) -> None:
        self._model = onnx.load(path, "protobuf")
        if self._model.ByteSize() >= onnx.checker.MAXIMUM_PROTOBUF:
            raise UnsupportedError("the outputs differ, but a model over 2 GB cannot be searched node by node")
        graph = self._model.graph
        self._last_uses = {name: index for index, node in enumerate(graph.node) for name in _iterate_used_names(node)}
        self._last_uses.update((output.name, len(graph.node)) for output in graph.output)
        self.producers = {
            name: Producer(index, node.op_type, node.name)
            for index, node in enumerate(graph.node)
            for name in node.output
            if name and name in self._last_uses and node.op_type != "Constant"
        }

    def get_live_values(self, node_index: int) -> list[str]:
        """Return the names of the values that are live after the node at `node_index`."""
        return [
            name for name, producer in self.producers.items() if producer.position <= node_index < self._last_uses[name]
        ]

    def select_outputs(self, names: Sequence[str]) -> onnx.ModelProto:
        """Return the model with the outputs `names`. The next call modifies it."""
        del self._model.graph.output[:]
        self._model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
        return self._model


def _iterate_used_names(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner_node in attribute.g.node:
            yield from _iterate_used_names(inner_node)
