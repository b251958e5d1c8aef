"""Common subexpression elimination. Exporters repeat the same shape arithmetic in every layer."""

from collections.abc import Hashable

import numpy as np

from glbackend.ir.graph import Graph, Node, Value, make_hashable
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OP_DEFS, OpProperty


def eliminate_common_subexpressions(graph: Graph) -> None:
    """Merge equal small constants, and deterministic nodes that apply the same function to the same inputs."""
    first_constants: dict[Hashable, Value] = {}
    for value in graph.constants:
        if isinstance(value.constant, np.ndarray) and value.constant.size <= MAX_HOST_ELEMENTS:
            value.replace_uses(first_constants.setdefault(make_hashable(value.constant), value))
    first_nodes: dict[Hashable, Node] = {}
    for node in graph:
        if OpProperty.NONDETERMINISTIC not in OP_DEFS[node.op].properties:
            first = first_nodes.setdefault((node.make_signature(), node.inputs, node.conditions), node)
            if first is not node:
                graph.replace_node(node, first.outputs)
