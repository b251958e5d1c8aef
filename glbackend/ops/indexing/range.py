"""Range."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glbackend.core.arguments import to_scalar
from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import FLOAT16, FLOAT32
from glbackend.core.symbolic.array import to_argument
from glbackend.core.symbolic.values import apply_function
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.range import GLRange
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OpDef, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder


def lower_range(
    recorder: Recorder, start: ArrayLike, limit: ArrayLike, delta: ArrayLike, *, stash_type: int = 1
) -> Tensor:
    first, step, count = _resolve_range(start, limit, delta)
    return recorder.apply(GLRange(recorder.backend, (count,), first, step))


def evaluate_range(start: ArrayLike, limit: ArrayLike, delta: ArrayLike, *, stash_type: int = 1) -> NDArray[Any] | None:
    first, step, count = _resolve_range(start, limit, delta)
    if count > MAX_HOST_ELEMENTS:
        return None
    indices = np.arange(count).astype(FLOAT32 if first.dtype == FLOAT16 else first.dtype)
    values: NDArray[Any] = first + indices * step
    return values.astype(first.dtype, copy=False)


def _resolve_range(start: ArrayLike, limit: ArrayLike, delta: ArrayLike) -> tuple[NDArray[Any], NDArray[Any], int]:
    """Return the first element, the step and the element count."""
    first, end, step = to_scalar("start", start), to_scalar("limit", limit), to_scalar("delta", delta)
    if not first.dtype == end.dtype == step.dtype:
        raise InvalidArgumentError(
            f"start, limit and delta must have the same dtype, not {first.dtype}, {end.dtype} and {step.dtype}"
        )
    if first.dtype.kind == "f":
        return first, step, apply_function(_count_elements, *map(to_argument, (first, end, step)), minimum=0)
    return first, step, _count_elements(first, end, step)


def _count_elements(first: NDArray[Any], end: NDArray[Any], step: NDArray[Any]) -> int:
    distance, increment = end.item() - first.item(), step.item()
    is_float = first.dtype.kind == "f"
    if increment == 0 or (is_float and not math.isfinite(distance / increment)):
        raise InvalidArgumentError(f"start {first}, limit {end} and delta {step} must give a finite element count")
    return max(0, math.ceil(distance / increment) if is_float else ceil_div(distance, increment))


register_op(
    OpDef(
        "Range",
        lower=lower_range,
        evaluate=evaluate_range,
        static_inputs=("start", "limit", "delta"),
        dtype=input_dtype(),
        rank=1,
    )
)
