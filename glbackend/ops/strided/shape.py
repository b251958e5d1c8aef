"""Shape and Size, and the lengths of the lists that graphs compute from shapes."""

import math
from typing import Any

import numpy as np

from glbackend.core.spec import (
    INT64,
)
from glbackend.core.symbolic.array import make_host_array
from glbackend.ir.graph import Node, TensorData, Value
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.strided.slice import compute_slice_ranges
from glbackend.ops.type_rules import get_constant_size, input_rank

_MAX_PRODUCER_DEPTH = 5  # bounds the recursion; Concat(Unsqueeze(Gather(Shape(x)))) is a typical chain


def evaluate_shape(x: TensorData, *, start: int = 0, end: int | None = None) -> Any:
    sizes = x.shape[start:end]
    return make_host_array(INT64, (len(sizes),), sizes)


def evaluate_size(x: TensorData) -> Any:
    return make_host_array(INT64, (), [x.size])


def infer_list_length(node: Node, input_index: int, attribute: str = "") -> int | None:
    """Return the length of a list that is input `input_index` of `node`, or else its `attribute`; None if unknown."""
    if node.attributes.get(attribute) is not None:
        return int(np.size(node.attributes[attribute]))
    return _infer_element_count(node.get_input(input_index), _MAX_PRODUCER_DEPTH)


def _infer_element_count(value: Value | None, max_depth: int) -> int | None:
    if value is None or value.constant is not None:
        return get_constant_size(value)
    if value.declared_shape is not None:
        return math.prod(value.declared_shape)
    if value.rank == 0:
        return 1
    if (node := value.producer) is None or max_depth == 0:
        return None
    match node.op:
        case "Shape" if (rank := input_rank()(node)) is not None:
            return len(range(rank)[node.attributes.get("start") : node.attributes.get("end")])
        case "Cast" | "Reshape" | "Squeeze" | "Unsqueeze":
            return _infer_element_count(node.get_input(0), max_depth - 1)
        case "Gather" if input_rank()(node) == 1:
            return _infer_element_count(node.get_input(1), max_depth - 1)
        case "Slice" if input_rank()(node) == 1:
            count = _infer_element_count(node.get_input(0), max_depth - 1)
            return None if count is None else _infer_slice_length(node, count)
        case "Concat":
            counts = [_infer_element_count(x, max_depth - 1) for x in node.inputs]
            return None if None in counts else sum(filter(None, counts))
    return None


def _infer_slice_length(node: Node, input_length: int) -> int | None:
    bounds = [node.get_input(index) for index in range(1, 5)]
    if any(value is not None and not isinstance(value.constant, np.ndarray) for value in bounds):
        return None
    arguments: list[Any] = [
        node.attributes.get(name) if value is None else value.constant
        for name, value in zip(("starts", "ends", "axes", "steps"), bounds, strict=True)
    ]
    return compute_slice_ranges((input_length,), *arguments).get(0, (0, input_length, 1))[1]


register_op(OpDef("Shape", evaluate=evaluate_shape, dtype=INT64, rank=1, properties=OpProperty.READS_SHAPE_ONLY))
register_op(OpDef("Size", evaluate=evaluate_size, dtype=INT64, rank=0, properties=OpProperty.READS_SHAPE_ONLY))
