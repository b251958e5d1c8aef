"""The operator that evaluates an `Expression`. Every elementwise operator is rewritten as one."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from glbackend.core.spec import DType, TensorSpec
from glbackend.executions.elementwise.elementwise import (
    apply_expression,
    find_used_inputs,
    get_literal_shape,
    infer_result_spec,
)
from glbackend.executions.elementwise.expression import Expression, make_inputs
from glbackend.executions.elementwise.host import evaluate_expression
from glbackend.executions.elementwise.types import infer_result_dtype
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OpDef, OpProperty, register_op

ELEMENTWISE = "glbackend.Elementwise"


def emit_expression(builder: Builder, make_expression: Callable[..., Expression], *values: Value) -> Value:
    """Emit a node that computes `make_expression` of `values`. A repeated value becomes one input."""
    inputs = list(dict.fromkeys(values))
    operands = dict(zip(inputs, make_inputs(len(inputs)), strict=True))
    return builder.emit(ELEMENTWISE, *inputs, expression=make_expression(*(operands[value] for value in values)))


def evaluate_elementwise(*arrays: NDArray[Any], expression: Expression) -> NDArray[Any] | None:
    """Evaluate `expression` on the host, unless broadcasting would turn small inputs into a large result."""
    max_input_size = max((x.size for x in arrays), default=1)
    if max_input_size > 1:
        result = infer_result_spec(expression, [TensorSpec(x.shape, x.dtype) for x in arrays])
        if result.size > max(max_input_size, MAX_HOST_ELEMENTS):
            return None
    return evaluate_expression(expression, arrays)


def infer_elementwise_dtype(node: Node) -> DType | None:
    return infer_result_dtype(node.attributes["expression"], [x.dtype if x else None for x in node.positional_inputs])


def infer_elementwise_rank(node: Node) -> int | None:
    expression = node.attributes["expression"]
    rank = len(get_literal_shape(expression))
    for index in find_used_inputs(expression):
        if (x := node.inputs[index]) is None or x.rank is None:
            return None
        rank = max(rank, x.rank)
    return rank


register_op(
    OpDef(
        ELEMENTWISE,
        lower=apply_expression,
        evaluate=evaluate_elementwise,
        dtype=infer_elementwise_dtype,
        rank=infer_elementwise_rank,
        properties=OpProperty.ANY_LAYOUT | OpProperty.PRESERVES_LAYOUT,
    )
)
