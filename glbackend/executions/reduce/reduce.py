"""Sums, means, products and extremes, with NumPy's `axis` argument."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from glbackend.core.arguments import freeze_sequence
from glbackend.core.integer_math import maximum
from glbackend.core.spec import BOOL, FLOAT32, DType, TensorSpec, normalize_axis, validate_dtype
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import make_call
from glbackend.executions.reduce.axes import infer_reduced_spec
from glbackend.executions.reduce.kernel import VALUE, Reduction, record_reduction
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime

_OPS = ("sum", "mean", "max", "min", "prod")

AxisLike = int | Sequence[int] | None


class GLReduce(Execution):
    """Reduces one tensor over any of its axes.

    float16 is accumulated in float32, and NaN propagates. An empty axis gives the identity element, which for a maximum
    is the dtype's lowest value, or a mean of NaN. The output has the input's storage, and keeps its packing unless the
    packed axis is reduced.

    Args:
        backend: The backend that owns the tensors.
        op: `"sum"`, `"mean"`, `"max"`, `"min"` or `"prod"`.
        axis: An axis, a sequence of axes, or None for all axes.
        keepdims: Whether the reduced axes remain, with size 1.
        dtype: The output's dtype. By default it is the input's, so integer sums wrap and integer means round toward
            zero; a bool input gives NumPy's result type.

    Raises:
        InvalidArgumentError: If `op` is unknown or `dtype` is bool, or, once the input is known, if an axis is out of
            range or repeated.
    """

    input_count = 1
    any_layout = True

    def __init__(
        self, backend: Runtime, op: str, axis: AxisLike = None, keepdims: bool = False, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(backend)
        if op not in _OPS:
            raise InvalidArgumentError(f"op must be one of {', '.join(_OPS)}, got {op!r}")
        self.op, self.axis, self.keepdims = op, freeze_sequence(axis), bool(keepdims)
        self.dtype = None if dtype is None else validate_dtype(dtype)
        if self.dtype is not None and self.dtype == BOOL:
            raise InvalidArgumentError("dtype must be an integer or floating-point type, got bool")

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        dtype = self.dtype or (get_numpy_result_dtype(self.op, x.dtype) if x.dtype == BOOL else x.dtype)
        return [infer_reduced_spec(x, resolve_axes(self.axis, len(x.shape)), self.keepdims)._replace(dtype=dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        axes = resolve_axes(self.axis, x.ndim)
        reduction = make_mean_reduction(x, axes, y.dtype) if self.op == "mean" else Reduction(self.op)
        record_reduction(self, reduction, x, axes, y)


def make_mean_reduction(x: Tensor, axes: Sequence[int], dtype: DType) -> Reduction:
    """Return the reduction for the mean of `x` over `axes`, with a result of `dtype`."""
    count = math.prod(x.shape[axis] for axis in axes)
    if dtype.kind == "f":
        return Reduction("sum", epilogue=VALUE / count, has_scaled_sum=x.dtype == FLOAT32)
    # The sum of integers may overflow where their mean does not.
    sum_itemsize = 4 if count * np.iinfo(dtype).max < 2**31 else 8
    return Reduction("sum", epilogue=VALUE / maximum(1, count), dtype=np.dtype(f"{dtype.kind}{sum_itemsize}"))


def make_norm_reduction(p: float) -> Reduction:
    """Return the reduction for the Lp norm."""
    if p == 1:
        return Reduction("sum", make_call("abs", VALUE))
    if p == 2:
        return Reduction("sum", VALUE * VALUE, make_call("sqrt", VALUE))
    if not p > 0:
        raise InvalidArgumentError(f"p must be positive, got {p}")
    return Reduction("sum", make_call("power", make_call("abs", VALUE), float(p)), make_call("power", VALUE, 1 / p))


def resolve_axes(axis: AxisLike, rank: int) -> list[int]:
    """Return the distinct, non-negative axes that a NumPy-style `axis` argument selects."""
    if axis is None:
        return list(range(rank))
    axes = [normalize_axis(item, rank) for item in (axis if isinstance(axis, Sequence) else [axis])]
    if len(set(axes)) < len(axes):
        raise InvalidArgumentError(f"axis must not name an axis twice, got {axis!r}")
    return axes


def get_numpy_result_dtype(op: str, dtype: DType) -> DType:
    """Return NumPy's result dtype: integers are summed and multiplied in 64 bits, and their mean is float64."""
    if dtype.kind == "f" or op in ("max", "min"):
        return dtype
    return np.dtype("f8" if op == "mean" else "u8" if dtype.kind == "u" else "i8")
