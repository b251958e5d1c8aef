"""Slice."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from glbackend.core.arguments import normalize_axes, to_int_list
from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import Shape
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.strided.layout import make_spec_like
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_slice(
    recorder: Recorder,
    x: Tensor,
    starts: ArrayLike,
    ends: ArrayLike,
    axes: ArrayLike | None = None,
    steps: ArrayLike | None = None,
) -> Tensor:
    source = StridedView.from_tensor(x)
    for axis, indices in compute_slice_ranges(x.shape, starts, ends, axes, steps).items():
        source = source.slice_axis(axis, *indices)
    if source == StridedView.from_tensor(x):
        return x
    return recorder.convert(source, make_spec_like(x.spec, source.shape))


def evaluate_slice(
    x: NDArray[Any], starts: ArrayLike, ends: ArrayLike, axes: ArrayLike | None = None, steps: ArrayLike | None = None
) -> NDArray[Any] | None:
    slices = [slice(None)] * x.ndim
    for axis, (start, count, step) in compute_slice_ranges(x.shape, starts, ends, axes, steps).items():
        slices[axis] = slice(start, stop if (stop := start + count * step) >= 0 else None, step)
    result = x[tuple(slices)]
    return result if result.size <= MAX_HOST_ELEMENTS else None


def compute_slice_ranges(
    shape: Shape, starts: ArrayLike, ends: ArrayLike, axes: ArrayLike | None, steps: ArrayLike | None
) -> dict[int, tuple[int, int, int]]:
    """Return the first index, the count and the step of each sliced axis."""
    start_list, end_list = to_int_list(starts), to_int_list(ends)
    axis_list = normalize_axes(range(len(start_list)) if axes is None else axes, len(shape))
    step_list = [1] * len(start_list) if steps is None else to_int_list(steps)
    if not len(start_list) == len(end_list) == len(axis_list) == len(step_list):
        raise InvalidArgumentError(
            f"starts {start_list}, ends {end_list}, axes {axis_list} and steps {step_list} must have the same length"
        )
    if 0 in step_list:
        raise InvalidArgumentError(f"steps must be nonzero, not {step_list}")
    ranges = {}
    for axis, start, end, step in zip(axis_list, start_list, end_list, step_list, strict=True):
        size, backward = shape[axis], int(step < 0)
        start, end = start + size * (start < 0), end + size * (end < 0)
        # Unlike Python, ONNX clamps a backward slice's start to the first element.
        start, end = min(max(start, 0), size - backward), min(max(end, -backward), size - backward)
        count = ceil_div(end - start, step)
        ranges[axis] = (start, count, step) if count > 0 else (0, 0, 1)
    return ranges


register_op(
    OpDef(
        "Slice",
        lower=lower_slice,
        evaluate=evaluate_slice,
        static_inputs=("starts", "ends", "axes", "steps"),
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT
        | OpProperty.SELECTS_ELEMENTS
        | OpProperty.STRIDED_VIEW
        | OpProperty.PRESERVES_RANGE
        | OpProperty.PRESERVES_LAYOUT,
    )
)
