"""Sum, Mean, Max and Min, which may have more inputs than one shader can bind."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from glbackend.core.integer_math import next_power_of_two
from glbackend.executions.elementwise.elementwise import MAX_INPUTS
from glbackend.executions.elementwise.expression import Expression, make_call, make_cast_like, make_literal
from glbackend.executions.reduce.combine import is_finite
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.elementwise.elementwise import emit_expression
from glbackend.ops.registry import OpDef, register_op


def _emit_fold(builder: Builder, function_name: str, values: Sequence[Value]) -> Value:
    """Combine `values` from left to right, with up to `MAX_INPUTS` in each node."""

    def fold_operands(*operands: Expression) -> Expression:
        return functools.reduce(functools.partial(make_call, function_name), operands)

    result = values[0]
    for start in range(1, len(values), MAX_INPUTS - 1):
        result = emit_expression(builder, fold_operands, result, *values[start : start + MAX_INPUTS - 1])
    return result


def _emit_sum(builder: Builder, values: Sequence[Value], epilogue: Callable[[Expression], Expression]) -> Value:
    """Return `epilogue` of the sum of `values`. Partial sums pass between nodes in float32 or wider."""
    if len(values) <= MAX_INPUTS:
        return emit_expression(builder, lambda *operands: epilogue(sum(operands[1:], operands[0])), *values)
    widened = emit_expression(builder, lambda x: x + make_literal(np.float32(-0.0)), values[0])
    total = _emit_fold(builder, "add", (widened, *values[1:]))
    return emit_expression(builder, lambda total, first: make_cast_like(epilogue(total), first), total, values[0])


def decompose_sum(builder: Builder, *values: Value) -> Value:
    return _emit_sum(builder, values, lambda total: total)


def decompose_mean(builder: Builder, *values: Value) -> Value:
    """Where the sum overflows, the mean is computed from inputs that are scaled down."""
    count, divisor = len(values), next_power_of_two(len(values))
    mean = _emit_sum(builder, values, lambda total: total / count)
    scaled_values = [emit_expression(builder, lambda x: x * (1 / divisor), value) for value in values]
    fallback = _emit_sum(builder, scaled_values, lambda total: total / (count / divisor))
    return emit_expression(builder, lambda a, b: make_call("where", is_finite(a), a, b), mean, fallback)


def decompose_max(builder: Builder, *values: Value) -> Value:
    return _emit_fold(builder, "maximum", values)


def decompose_min(builder: Builder, *values: Value) -> Value:
    return _emit_fold(builder, "minimum", values)


register_op(OpDef("Sum", decompose=decompose_sum))
register_op(OpDef("Mean", decompose=decompose_mean))
register_op(OpDef("Max", decompose=decompose_max))
register_op(OpDef("Min", decompose=decompose_min))
