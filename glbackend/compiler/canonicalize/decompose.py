"""Rewrites composite operators as simpler ones, and elementwise operators as expressions."""

from collections.abc import Callable, Sequence
from typing import Any

from glbackend.compiler.type_inference import infer_node_types
from glbackend.errors import GLBackendError, UnsupportedError
from glbackend.executions.elementwise.expression import make_inputs
from glbackend.ir.builder import Builder
from glbackend.ir.graph import INPUT_GROUPS, Graph, Node, Value
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.errors import UNEXPECTED_ERRORS, add_node_context
from glbackend.ops.registry import OP_DEFS, as_list, call_op_function


def decompose_operators(graph: Graph) -> None:
    """Leave only operators that can be lowered or evaluated, with no omitted input at the end."""
    for node in graph:
        try:
            _decompose_node(graph, node)
        except (GLBackendError, *UNEXPECTED_ERRORS) as error:
            raise add_node_context(node, error) from error
    graph.has_stale_types = False  # every node was annotated after its producers


def _decompose_node(graph: Graph, node: Node) -> None:
    inputs = list(node.inputs)
    while inputs and inputs[-1] is None:
        inputs.pop()
    node.attributes["output_count"] = len(node.outputs)
    op_def = OP_DEFS[node.op]
    if op_def.decompose is not None:
        builder = Builder(graph, infer_node_types, node)
        replacements = as_list(call_op_function(op_def.decompose, (builder, *inputs), node.attributes))
        graph.replace_node(node, replacements)
        _check_unused(node.outputs, len(replacements))
        for new_node in builder.new_nodes:
            if not new_node.is_removed:
                _decompose_node(graph, new_node)
        return
    if op_def.expression is not None:
        _convert_to_elementwise(node, inputs, op_def.expression)
    elif len(inputs) < len(node.inputs) and INPUT_GROUPS not in node.attributes:
        node.set_inputs(inputs)
    infer_node_types(node)


def _convert_to_elementwise(node: Node, inputs: Sequence[Value | None], make_expression: Callable[..., Any]) -> None:
    """Change `node` in place, which costs less than replacing it. Most of a model's nodes are elementwise."""
    values = list(dict.fromkeys(filter(None, inputs)))
    operands = dict(zip(values, make_inputs(len(values)), strict=True))
    expression = call_op_function(make_expression, [x and operands[x] for x in inputs], node.attributes)
    _check_unused(node.outputs[1:], 1)
    node.op, node.outputs = ELEMENTWISE, node.outputs[:1]
    node.attributes = {"expression": expression, "output_count": 1}
    if len(values) < len(node.inputs):
        node.set_inputs(values)


def _check_unused(outputs: Sequence[Value | None], computed_count: int) -> None:
    for value in outputs:
        if value is not None and value.consumers:
            raise UnsupportedError(f"only its first {computed_count} output(s) can be computed")
