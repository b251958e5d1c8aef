"""Layer normalisation and RMS normalisation, over any axes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from glbackend.core.arguments import freeze_sequence
from glbackend.core.spec import DType, TensorSpec, validate_dtype
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import Expression, make_call
from glbackend.executions.normalization.normalization import Normalization, record_normalization, validate_inputs
from glbackend.executions.reduce.kernel import CENTER, VALUE, Reduction
from glbackend.executions.reduce.reduce import AxisLike, resolve_axes
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime


class GLLayerNorm(Execution):
    """Computes (x - mean) / sqrt(variance + epsilon) * scale + bias.

    The inputs are `[x]`, `[x, scale]` or `[x, scale, bias]`; `scale` and `bias` broadcast to `x`. The output has the
    shape, storage and packing of `x`.

    Args:
        backend: The backend that owns the tensors.
        axis: The axis of the mean and the variance, a sequence of axes, or None for all axes. Unlike ONNX's attribute,
            a single axis does not include the later ones.
        epsilon: Is added to the variance.
        rms: Whether to compute RMS normalisation instead: x / sqrt(mean(x * x) + epsilon) * scale + bias.
        dtype: The output's dtype; by default that of `x`.
        compute_dtype: The minimum precision of the arithmetic, which is always at least that of `x` and of float32.

    Raises:
        InvalidArgumentError: If `epsilon` is not a number or a dtype is not floating-point, or, once the inputs are
            known, if an axis is out of range or repeated, or if `scale` or `bias` does not broadcast to `x`.
    """

    any_layout = True

    def __init__(
        self,
        backend: Runtime,
        axis: AxisLike = -1,
        epsilon: float = 1e-5,
        *,
        rms: bool = False,
        dtype: DTypeLike | None = None,
        compute_dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(backend)
        if not isinstance(epsilon, int | float | np.integer | np.floating):
            raise InvalidArgumentError(f"epsilon must be a number, got {epsilon!r}")
        self.axis, self.epsilon, self.rms = freeze_sequence(axis), float(epsilon), bool(rms)
        self.dtype = _validate_float_dtype("dtype", dtype)
        self.compute_dtype = _validate_float_dtype("compute_dtype", compute_dtype)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        if not 1 <= len(inputs) <= 3:
            raise InvalidArgumentError(f"GLLayerNorm takes 1 to 3 inputs (x, scale, bias), got {len(inputs)}")
        x = inputs[0]
        resolve_axes(self.axis, len(x.shape))
        validate_inputs(*inputs)
        return [x._replace(dtype=self.dtype or x.dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x, *operands), (y,) = inputs, outputs
        axes = resolve_axes(self.axis, x.ndim)
        make_normalization = _make_rms_norm if self.rms else make_layer_norm
        record_normalization(self, make_normalization(x, axes, self.epsilon, self.compute_dtype), x, axes, operands, y)


def make_moment_reductions(x: Tensor, axes: Sequence[int], variance_epilogue: Expression = VALUE) -> list[Reduction]:
    """Return the reductions for the mean, and for `variance_epilogue` of the variance.

    The variance sums squared deviations from the mean, so a large offset causes no cancellation.
    """
    mean, deviation = _make_mean_epilogue(x, axes), VALUE - CENTER
    variance = Reduction("sum", deviation * deviation, variance_epilogue.substitute([mean]))
    return [Reduction("sum", epilogue=mean), variance]


def make_layer_norm(x: Tensor, axes: Sequence[int], epsilon: float, compute_dtype: DType | None) -> Normalization:
    """Return layer normalisation. Its statistics are the mean and the inverse standard deviation."""
    return Normalization(
        make_moment_reductions(x, axes, make_call("rsqrt", VALUE + epsilon)),
        lambda value, mean, inverse_std, *operands: make_affine((value - mean) * inverse_std, *operands),
        compute_dtype,
    )


def _make_rms_norm(x: Tensor, axes: Sequence[int], epsilon: float, compute_dtype: DType | None) -> Normalization:
    return Normalization(
        [Reduction("sum", VALUE * VALUE, make_call("rsqrt", _make_mean_epilogue(x, axes) + epsilon))],
        lambda value, inverse_rms, *operands: make_affine(value * inverse_rms, *operands),
        compute_dtype,
    )


def make_affine(x: Expression, scale: Expression | None = None, bias: Expression | None = None) -> Expression:
    x = x if scale is None else x * scale
    return x if bias is None else x + bias


def _make_mean_epilogue(x: Tensor, axes: Sequence[int]) -> Expression:
    return VALUE / math.prod(x.shape[axis] for axis in axes)


def _validate_float_dtype(name: str, dtype: DTypeLike | None) -> DType | None:
    if dtype is None:
        return None
    if (validated := validate_dtype(dtype)).kind != "f":
        raise InvalidArgumentError(f"{name} must be a floating-point type, got {validated}")
    return validated
