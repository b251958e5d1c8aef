"""Computes the nodes whose inputs are all constant."""

import math
from collections.abc import Container

from glbackend.compiler.node_lowering import NodeLowering
from glbackend.ir.graph import Graph, Node, make_constant
from glbackend.ops.registry import OP_DEFS, OpProperty
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.weight_upload import stage_weight_uploads


def fold_constants(graph: Graph, backend: Runtime, excluded_ops: Container[str] = ()) -> None:
    """Replace each deterministic node with constant inputs by its outputs, unless it is among `excluded_ops`."""
    if not any(_is_foldable(node, excluded_ops) for node in graph):
        return
    constants = (value.constant for value in graph.constants)
    with stage_weight_uploads(backend, constants), backend.device_errors.raise_on_exit():
        _fold_nodes(graph, NodeLowering(backend, max_host_elements=math.inf), excluded_ops)


def _fold_nodes(graph: Graph, lowering: NodeLowering, excluded_ops: Container[str]) -> None:
    for node in graph:
        if _is_foldable(node, excluded_ops):
            _fold_node(graph, lowering, node)


def _fold_node(graph: Graph, lowering: NodeLowering, node: Node) -> None:
    """Replace `node` by constants. The inputs that have no other consumer are freed on return."""
    outputs = lowering.run_node(node, [x.constant if x else None for x in node.inputs])
    graph.replace_node(node, [make_constant(y) for y in outputs])


def _is_foldable(node: Node, excluded_ops: Container[str]) -> bool:
    return (
        all(x.constant is not None for x in node.inputs if x)
        and node.op not in excluded_ops
        and OpProperty.NONDETERMINISTIC not in OP_DEFS[node.op].properties
    )
