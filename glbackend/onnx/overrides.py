"""Graphs in which initializers have become inputs."""

from collections.abc import Sequence

from glbackend.ir.copy import copy_graph
from glbackend.ir.graph import Graph
from glbackend.onnx.signature import NodeArg, make_graph_input


def override_initializers(graph: Graph, initializers: Sequence[NodeArg]) -> Graph:
    """Return a copy of an uncompiled `graph` that takes `initializers` as its last inputs."""
    graph = copy_graph(graph)
    constants = {value.name: value for value in graph.constants}
    for argument in initializers:
        graph.inputs.append(value := make_graph_input(argument))
        if argument.name in constants:
            constants[argument.name].replace_uses(value)
    return graph
