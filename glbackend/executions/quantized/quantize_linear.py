"""Linear quantisation, real = (integer − zero point) × scale, as elementwise expressions."""

import math

import numpy as np

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import FLOAT32, INT32, DType, Shape, normalize_axis
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.executions.elementwise.expression import Expression, make_call, make_cast, make_inputs
from glbackend.runtime.recorder import Recorder

UINT8 = np.dtype("uint8")


def make_quantize_expression(
    scale_dtype: DType | None,
    zero_point_dtype: DType | None,
    output_dtype: DType | None = None,
    precision: DType | None = None,
) -> Expression:
    """Return an expression of (x, scale, zero point). An operand whose dtype is None is omitted."""
    dtype = output_dtype or zero_point_dtype or UINT8
    if zero_point_dtype is not None and zero_point_dtype != dtype:
        raise InvalidArgumentError(f"the zero point is {zero_point_dtype}, but output_dtype is {dtype}")
    if dtype.kind not in "iu" or dtype.itemsize > 2:
        raise UnsupportedError(f"the quantised dtype must be an integer of 8 or 16 bits, got {dtype}")
    operands = iter(make_inputs(3))
    x = next(operands)
    if scale_dtype is not None:
        precision = precision or (scale_dtype if scale_dtype.kind == "f" else FLOAT32)
        compute_dtype = np.promote_types(precision, FLOAT32)
        dividend, divisor = (make_cast(make_cast(operand, precision), compute_dtype) for operand in (x, next(operands)))
        x = make_cast(dividend / divisor, precision)
    x = make_call("round", make_cast(x, FLOAT32))
    if zero_point_dtype is not None:
        x = x + make_cast(next(operands), FLOAT32)
    return make_cast(make_call("minimum", make_call("maximum", x, np.iinfo(dtype).min), np.iinfo(dtype).max), dtype)


def make_dequantize_expression(
    scale_dtype: DType | None, zero_point_dtype: DType | None, output_dtype: DType | None = None
) -> Expression:
    """Return an expression of (x, scale, zero point). An operand whose dtype is None is omitted.

    Without a scale, the result is int32.
    """
    operands = [make_cast(x, INT32 if scale_dtype is None else FLOAT32) for x in make_inputs(3)]
    x = operands[0] if zero_point_dtype is None else operands[0] - operands[1 + (scale_dtype is not None)]
    return x if scale_dtype is None else make_cast(x * operands[1], output_dtype or scale_dtype)


def get_parameter_shape(input_shape: Shape, parameter_shape: Shape, axis: int, block_size: int) -> Shape:
    """Return the shape that aligns a scale or a zero point with the input. A blocked `axis` keeps its block count."""
    if math.prod(parameter_shape) == 1:
        return ()
    rank = len(input_shape)
    axis = normalize_axis(axis, rank)
    if block_size > 0:
        if parameter_shape == (*input_shape[:axis], ceil_div(input_shape[axis], block_size), *input_shape[axis + 1 :]):
            return parameter_shape
    elif parameter_shape == (input_shape[axis],):
        return parameter_shape + (1,) * (rank - 1 - axis)
    elif 1 < len(parameter_shape) <= rank and all(
        size in (1, input_size) for size, input_size in zip(parameter_shape[::-1], input_shape[::-1], strict=False)
    ):
        return parameter_shape  # MatMulInteger and QLinearMatMul allow general broadcasting
    blocks = f" in blocks of {block_size}" if block_size else ""
    raise InvalidArgumentError(
        f"a scale or zero point of shape {list(parameter_shape)} does not fit "
        f"axis {axis} of {list(input_shape)}{blocks}"
    )


def broadcast_parameter(recorder: Recorder, parameter: Tensor, shape: Shape, axis: int, block_size: int) -> Tensor:
    """Return a scale or a zero point that broadcasts to `shape`. A blocked one is repeated along `axis`."""
    parameter = recorder.reshape(parameter, *get_parameter_shape(shape, parameter.shape, axis, block_size))
    if block_size <= 0 or not parameter.shape:
        return parameter
    axis %= len(shape)
    outer_size, inner_size = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    block_count, block_size = parameter.shape[axis], min(block_size, shape[axis])
    blocks = StridedView.from_tensor(parameter.view_with_shape(outer_size, block_count, 1, inner_size))
    repeated = recorder.convert(blocks.broadcast_to((outer_size, block_count, block_size, inner_size)))
    padded = StridedView.from_tensor(repeated.view_with_shape(outer_size, block_count * block_size, inner_size))
    return recorder.reshape(recorder.convert(padded.slice_axis(1, 0, shape[axis])), *shape)
