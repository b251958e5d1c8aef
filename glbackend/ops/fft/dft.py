"""DFT."""

import math

from numpy.typing import ArrayLike

from glbackend.core.spec import normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.fft.fft import GLFFT
from glbackend.executions.image.compute_dtype import check_same_float_dtype
from glbackend.ops.fft.arguments import validate_integer
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_dft(
    recorder: Recorder,
    x: Tensor,
    dft_length: ArrayLike | None = None,
    axis: ArrayLike | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Tensor:
    check_same_float_dtype(input=x)
    default_axis = 1 if opset < 20 else -2
    axis = normalize_axis(default_axis if axis is None else validate_integer("axis", axis, -x.ndim), x.ndim)
    if axis == x.ndim - 1 or x.shape[-1] not in (1, 2):
        raise InvalidArgumentError(
            f"cannot transform axis {axis} of shape {list(x.shape)}: the last axis must hold 1 or 2 components"
        )
    outer_shape, sample_count, inner_shape = x.shape[:axis], x.shape[axis], x.shape[axis + 1 : -1]
    default_length = 2 * (sample_count - 1) if inverse and onesided else sample_count
    length = validate_integer("dft_length", default_length if dft_length is None else dft_length)
    if not sample_count and 0 not in outer_shape + inner_shape:
        raise InvalidArgumentError(f"axis {axis} of shape {list(x.shape)} is empty")
    signals = x.view_with_shape(math.prod(outer_shape), sample_count, math.prod(inner_shape), x.shape[-1])
    y = recorder.apply(GLFFT(recorder.backend, length, inverse=bool(inverse), onesided=bool(onesided)), signals)
    return y.view_with_shape(*outer_shape, y.shape[1], *inner_shape, y.shape[3])


register_op(OpDef("DFT", lower=lower_dft, static_inputs=("dft_length", "axis"), dtype=input_dtype(), rank=input_rank()))
