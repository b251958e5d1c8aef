"""Split."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glbackend.core.arguments import to_int_list
from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import (
    Shape,
    normalize_axis,
)
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OpDef, OpProperty, register_op
from glbackend.ops.strided.slice import lower_slice
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_split(
    recorder: Recorder,
    x: Tensor,
    split: ArrayLike | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    output_count: int,
) -> list[Tensor]:
    bounds = compute_split_bounds(x.shape, split, axis, validate_output_count(num_outputs, output_count))
    return [lower_slice(recorder, x, start, end, axis) for start, end in bounds]


def evaluate_split(
    x: NDArray[Any], split: ArrayLike | None = None, *, axis: int = 0, num_outputs: int | None = None, output_count: int
) -> list[NDArray[Any]] | None:
    bounds = compute_split_bounds(x.shape, split, axis, validate_output_count(num_outputs, output_count))
    return np.split(x, [end for _, end in bounds[:-1]], axis) if x.size <= MAX_HOST_ELEMENTS else None


def validate_output_count(num_outputs: int | None, output_count: int) -> int:
    """Return `output_count`, or raise if the attribute `num_outputs` contradicts it."""
    if num_outputs not in (None, output_count):
        raise InvalidArgumentError(f"num_outputs is {num_outputs}, but the node has {output_count} output(s)")
    return output_count


def compute_split_bounds(shape: Shape, split: ArrayLike | None, axis: int, count: int) -> list[tuple[int, int]]:
    """Return the (start, end) of each of `count` outputs along `axis`."""
    size = shape[normalize_axis(axis, len(shape))]
    lengths = [] if split is None else to_int_list(split)
    if not lengths:
        return list(itertools.pairwise(min(size, index * ceil_div(size, count)) for index in range(count + 1)))
    if len(lengths) != count or sum(lengths) != size or any(length < 0 for length in lengths):
        raise InvalidArgumentError(
            f"cannot split axis {axis} of {list(shape)} into sizes {lengths}: "
            f"split must be {count} non-negative sizes whose sum is {size}"
        )
    return list(itertools.pairwise(itertools.accumulate(lengths, initial=0)))


register_op(
    OpDef(
        "Split",
        lower=lower_split,
        evaluate=evaluate_split,
        static_inputs=("split",),
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT
        | OpProperty.SELECTS_ELEMENTS
        | OpProperty.STRIDED_VIEW
        | OpProperty.PRESERVES_RANGE
        | OpProperty.PRESERVES_LAYOUT,
    )
)
