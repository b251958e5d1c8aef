"""Evaluates a node on the host for arrays whose elements depend on sizes, with the bits of concrete evaluation."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glbackend.compiler.node_lowering import NodeLowering, Placement
from glbackend.core.integer_math import maximum, minimum
from glbackend.core.spec import DType, Shape
from glbackend.core.symbolic.array import SymbolicArray, get_elements, make_host_array
from glbackend.core.symbolic.values import apply_function, get_value, specialize
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.elementwise.types import resolve_types
from glbackend.ir.graph import Node
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OP_DEFS, OpProperty, as_list, call_op_function
from glbackend.runtime.symbolic.operands import MAX_SYMBOLIC_ELEMENTS

_MAX_CACHED_RESULTS = 64


def _divide_toward_zero(a: int, b: int) -> int:
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


_INTEGER_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "cast": lambda x: x, "cast_like": lambda x: x, "neg": operator.neg, "abs": abs,
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": _divide_toward_zero,
    "floor_divide": operator.floordiv, "remainder": operator.mod,
    "fmod": lambda a, b: a - b * _divide_toward_zero(a, b),
    "maximum": maximum, "minimum": minimum, "where": lambda condition, a, b: a if condition else b,
    "equal": operator.eq, "not_equal": operator.ne, "less": operator.lt, "less_equal": operator.le,
}  # fmt: skip


def evaluate_symbolically(lowering: NodeLowering, node: Node, inputs: list[Any]) -> list[Any] | None:
    """Return the outputs, or None if concrete lowering leaves the node to the device. No input is virtual."""
    op_def, placement = OP_DEFS[node.op], lowering.placements.get(node)
    is_small = not any(isinstance(x, Tensor) or (x is not None and x.size > MAX_HOST_ELEMENTS) for x in inputs)
    if placement is Placement.DEVICE or (placement is None and not (op_def.evaluate and is_small)):
        return None
    # A host array has a constant shape, so the inputs that determine it cannot stay symbolic. A Slice forces its
    # bounds itself, after clamping them.
    if node.op == "Slice" and is_small and (outputs := _select_elements(node, inputs)):
        return outputs
    for index in op_def.get_static_indices(len(inputs), node.attributes):
        inputs[index] = _force_array(inputs[index])
    if is_small and OpProperty.SELECTS_ELEMENTS in op_def.properties and (outputs := _select_elements(node, inputs)):
        return outputs
    samples = [_replace_elements(x, get_value) for x in inputs]
    _, arrays, plan, _, _ = lowering.lower_node(node, samples)
    if plan is not None and placement is None:
        return None
    arrays = tuple([y for y in arrays if y is not None])
    if plan is not None or any(y.size > MAX_SYMBOLIC_ELEMENTS for y in arrays):
        return lowering.run_node(node, list(map(_force_array, inputs)))
    if node.op == ELEMENTWISE and (
        result := _evaluate_integers(node.attributes["expression"], inputs, arrays[0].shape)
    ):
        return result
    return _call_for_each_size(lowering, node, inputs)


def _force_array(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, SymbolicArray) else x


def _replace_elements(x: Any, function: Callable[[Any], Sequence[int]]) -> Any:
    return make_host_array(x.dtype, x.shape, function(x.elements)) if isinstance(x, SymbolicArray) else x


def _select_elements(node: Node, inputs: list[Any]) -> list[Any] | None:
    """Evaluate the operator on the indices of the elements. Its data is the first input, or all of a Concat's."""
    data_count = len(inputs) if node.op == "Concat" else 1
    if (node.op != "Slice" and any(isinstance(x, SymbolicArray) for x in inputs[data_count:])) or len(
        {x.dtype for x in inputs[:data_count]}
    ) > 1:
        return None
    elements: list[int] = []
    indices = []
    for x in inputs[:data_count]:
        indices.append(np.arange(len(elements), len(elements) + x.size).reshape(x.shape))
        elements += get_elements(x)
    evaluate = OP_DEFS[node.op].evaluate
    assert evaluate is not None
    if (selections := call_op_function(evaluate, indices + inputs[data_count:], node.attributes)) is None:
        return None
    return [
        make_host_array(inputs[0].dtype, y.shape, [elements[index] for index in y.ravel().tolist()])
        for y in map(np.asarray, as_list(selections)[: len(node.outputs)])
    ]


def _evaluate_integers(expression: Expression, inputs: Sequence[Any], shape: Shape) -> list[Any] | None:
    """Return None unless all terms are signed integers or bool, and no result overflows or divides by zero."""
    term_types = resolve_types(expression, tuple([x.dtype for x in inputs]))
    is_supported = all(term.op in ("input", "literal", *_INTEGER_FUNCTIONS) for term in expression.terms)
    if not is_supported or any(t.kind not in "ib" for types in term_types for t in (types.result, *types.arguments)):
        return None
    values: list[Sequence[int]] = []
    try:
        for term, types in zip(expression.terms, term_types, strict=True):
            if term.op in ("input", "literal"):
                x = inputs[term.value] if term.op == "input" else term.value.array
                elements, indices = get_elements(x), np.broadcast_to(np.arange(x.size).reshape(x.shape), shape)
                values.append([elements[index] for index in indices.ravel().tolist()])
                continue
            pairs = zip(term.arguments, types.arguments, strict=False)
            arguments = [[_convert_integer(x, dtype) for x in values[index]] for index, dtype in pairs]
            values.append([_convert_integer(y, types.result) for y in map(_INTEGER_FUNCTIONS[term.op], *arguments)])
    except (ArithmeticError, ValueError):  # the second is for an input that only supplies a dtype
        return None
    return [make_host_array(term_types[-1].result, shape, values[-1])]


def _convert_integer(value: int, dtype: DType) -> int:
    if dtype.kind == "b":
        return int(bool(value))
    if not -(limit := 1 << (8 * dtype.itemsize - 1)) <= value < limit:
        raise OverflowError
    return value + 0


def _call_for_each_size(lowering: NodeLowering, node: Node, inputs: list[Any]) -> list[Any]:
    """Return outputs whose formula is a call of the concrete evaluation."""
    constants = [(x.dtype, x.shape) if isinstance(x, SymbolicArray) else x for x in inputs]

    @functools.lru_cache(maxsize=_MAX_CACHED_RESULTS)
    def evaluate_node(*elements: tuple[int, ...]) -> tuple[Any, ...]:
        remaining = iter(elements)
        arrays = [make_host_array(x[0], x[1], next(remaining)) if isinstance(x, tuple) else x for x in constants]
        outputs: list[Any] = lowering.run_node(node, arrays)
        return tuple([(y.dtype, y.shape) for y in outputs]), *map(get_elements, outputs)

    result = apply_function(evaluate_node, *[x.elements for x in inputs if isinstance(x, SymbolicArray)])
    outputs = []
    for index, (dtype, shape) in enumerate(specialize(result[0]), 1):
        elements = [result[index][k] for k in range(np.prod(shape, dtype=int))]
        outputs.append(make_host_array(dtype, shape, specialize(tuple(elements)) if dtype.kind == "b" else elements))
    return outputs
