"""Tile."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glbackend.core.arguments import to_shape
from glbackend.core.spec import Shape, TensorSpec, compute_strides
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_tile(recorder: Recorder, x: Tensor, repeats: ArrayLike) -> Tensor:
    counts = _validate_repeats(x.shape, repeats)
    spec = TensorSpec(tuple(count * size for count, size in zip(counts, x.shape, strict=True)), x.dtype)
    if spec.size == x.size:
        return x.view(spec)
    # Each axis is preceded by a broadcast axis for its repeats.
    shape = tuple(size for pair in zip(counts, x.shape, strict=True) for size in pair)
    strides = tuple(stride for x_stride in compute_strides(x.shape) for stride in (0, x_stride))
    return recorder.convert(StridedView(x, shape, strides)).view(spec)


def evaluate_tile(x: NDArray[Any], repeats: ArrayLike) -> NDArray[Any] | None:
    counts = _validate_repeats(x.shape, repeats)
    return np.tile(x, counts) if x.size * math.prod(counts) <= MAX_HOST_ELEMENTS else None


def _validate_repeats(shape: Shape, repeats: ArrayLike) -> Shape:
    counts = to_shape(repeats)
    if len(counts) != len(shape):
        raise InvalidArgumentError(f"repeats {list(counts)} must have one count for each axis of shape {list(shape)}")
    return counts


register_op(
    OpDef(
        "Tile",
        lower=lower_tile,
        evaluate=evaluate_tile,
        static_inputs=("repeats",),
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.PRESERVES_RANGE | OpProperty.SELECTS_ELEMENTS,
    )
)
