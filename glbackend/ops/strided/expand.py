"""Expand."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glbackend.core.arguments import to_shape
from glbackend.core.spec import broadcast_shapes
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.strided.layout import make_contiguous_spec
from glbackend.ir.graph import Node
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OpDef, OpProperty, register_op
from glbackend.ops.strided.shape import infer_list_length
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_expand(recorder: Recorder, x: Tensor, shape: ArrayLike) -> Tensor:
    y_shape = broadcast_shapes(x.shape, to_shape(shape))
    if y_shape == x.shape:
        return x
    return recorder.convert(StridedView.from_tensor(x).broadcast_to(y_shape), make_contiguous_spec(y_shape, x.dtype))


def evaluate_expand(x: NDArray[Any], shape: ArrayLike) -> NDArray[Any] | None:
    y_shape = broadcast_shapes(x.shape, to_shape(shape))
    return np.full(y_shape, x) if math.prod(y_shape) <= MAX_HOST_ELEMENTS else None


def _infer_rank(node: Node) -> int | None:
    rank, shape_length = input_rank()(node), infer_list_length(node, 1, "shape")
    return None if rank is None or shape_length is None else max(rank, shape_length)


register_op(
    OpDef(
        "Expand",
        lower=lower_expand,
        evaluate=evaluate_expand,
        static_inputs=("shape",),
        dtype=input_dtype(),
        rank=_infer_rank,
        properties=OpProperty.ANY_LAYOUT
        | OpProperty.SELECTS_ELEMENTS
        | OpProperty.STRIDED_VIEW
        | OpProperty.PRESERVES_RANGE,
    )
)
