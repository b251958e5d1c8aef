"""Fuses each Elementwise node into the Elementwise node that is its sole consumer."""

from collections.abc import Sequence

import numpy as np

from glbackend.compiler.fusion.elementwise_patterns import get_operands, map_to_inputs
from glbackend.executions.elementwise.elementwise import MAX_INPUTS
from glbackend.executions.elementwise.expression import Expression, make_literal, mark_node_output
from glbackend.ir.graph import Graph, Node, Value
from glbackend.ops.elementwise.elementwise import ELEMENTWISE

_MAX_TERMS = 96  # longer chains compile slowly and gain nothing


def fuse_elementwise(graph: Graph) -> None:
    # In x·f(x), the producer of x has a sole consumer only once f has been fused.
    while _fuse_producers(graph):
        pass


def _fuse_producers(graph: Graph) -> bool:
    """Inline one-element constants and fusable producers into each node. Return whether a producer was fused."""
    nodes = [node for node in graph if node.op == ELEMENTWISE and not node.output.is_shape_derived]
    fusable = {node.output: node for node in nodes if node.output.sole_consumer}
    is_changed = False
    for node in nodes:
        for x in dict.fromkeys(get_operands(node)):
            if isinstance(x.constant, np.ndarray) and x.constant.size == 1:
                _inline_input(node, x, make_literal(x.constant), [])
        for x in dict.fromkeys(get_operands(node)):
            if (producer := fusable.get(x)) and _is_within_limits(node, producer):
                _inline_input(node, x, mark_node_output(producer.attributes["expression"]), get_operands(producer))
                graph.remove_node(producer)
                is_changed = True
    return is_changed


def _is_within_limits(node: Node, producer: Node) -> bool:
    term_count = len(node.attributes["expression"].terms) + len(producer.attributes["expression"].terms)
    return len({*node.inputs, *producer.inputs}) - 1 <= MAX_INPUTS and term_count <= _MAX_TERMS


def _inline_input(node: Node, inlined: Value, definition: Expression, definition_inputs: Sequence[Value]) -> None:
    """Make the expression of `node` compute its input `inlined`, which is `definition` of `definition_inputs`."""
    values = list(dict.fromkeys([*(x for x in get_operands(node) if x is not inlined), *definition_inputs]))
    inputs = map_to_inputs(values)
    inputs[inlined] = definition.substitute([inputs[x] for x in definition_inputs])
    node.attributes["expression"] = node.attributes["expression"].substitute([inputs[x] for x in get_operands(node)])
    node.set_inputs(values)
