"""MatMulNBits: weights of 2, 4 or 8 bits, with a scale for each block along K."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.integer_math import ceil_div
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.elementwise.expression import make_call, make_inputs
from glbackend.executions.quantized.quantize_linear import UINT8
from glbackend.ir.builder import Builder
from glbackend.ir.graph import TensorData, Value
from glbackend.ops.quantized.quantize_linear import DEQUANTIZE
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder

# Unpacks rows of bytes to [row_count, column_count] values, the lowest bits first. Other dtypes are only reshaped.
_UNPACK_BITS = "glbackend.UnpackBits"


def decompose_matmul_nbits(
    builder: Builder,
    a: Value,
    b: Value,
    scales: Value,
    zero_points: Value | None = None,
    g_idx: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,  # noqa: N803
    N: int,  # noqa: N803
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # permits a lower precision than the float32 that is used
    weight_prepacked: int = 0,
) -> Value:
    if g_idx is not None:
        raise UnsupportedError("the deprecated input g_idx is not supported")
    if min(K, N, block_size) < 1:
        raise InvalidArgumentError(f"K, N and block_size must be positive, got {K}, {N} and {block_size}")
    block_count = ceil_div(K, block_size)
    values = builder.emit(_UNPACK_BITS, b, row_count=N, column_count=K, bits=bits)
    scales = builder.emit("Reshape", scales, builder.add_constant([N, block_count]))
    if zero_points is None:
        zero_points = builder.add_constant(UINT8.type(2 ** (bits - 1)))
    else:
        zero_points = builder.emit(_UNPACK_BITS, zero_points, row_count=N, column_count=block_count, bits=bits)
    weights = builder.emit(DEQUANTIZE, values, scales, zero_points, axis=1, block_size=block_size)
    y = builder.emit("MatMul", a, builder.emit("Transpose", weights, perm=(1, 0)))
    return y if bias is None else builder.emit("Add", y, bias)


def _check_weight_format(attributes: Mapping[str, Any]) -> str | None:
    if attributes.get("weight_prepacked"):
        return "weights packed for CUDA"
    return None if attributes.get("bits", 4) in (2, 4, 8) else f"{attributes['bits']} bits"


def lower_unpack_bits(recorder: Recorder, x: Tensor, *, row_count: int, column_count: int, bits: int) -> Tensor:
    if x.dtype != UINT8:
        return x.view_with_shape(row_count, column_count)
    shifts = recorder.constant(_make_shifts(x, row_count, column_count, bits))
    extract = make_call("bitwise_and", make_call("right_shift", *make_inputs(2)), 2**bits - 1)
    fields = apply_expression(recorder, x.view_with_shape(x.size, 1), shifts, expression=extract)
    padded_rows = StridedView.from_tensor(fields.view_with_shape(row_count, fields.size // row_count))
    return recorder.convert(padded_rows.slice_axis(1, 0, column_count))


def evaluate_unpack_bits(x: NDArray[Any], *, row_count: int, column_count: int, bits: int) -> NDArray[Any]:
    if x.dtype != UINT8:
        return x.reshape(row_count, column_count)
    fields = [x >> shift & 2**bits - 1 for shift in _make_shifts(x, row_count, column_count, bits)]
    return np.stack(fields, -1).reshape(row_count, -1)[:, :column_count]


def _make_shifts(x: TensorData, row_count: int, column_count: int, bits: int) -> NDArray[np.uint8]:
    """Validate the size of `x`, and return the bit offsets of the fields in a byte."""
    if x.size % row_count or x.size // row_count * 8 < column_count * bits:
        raise InvalidArgumentError(
            f"a tensor of shape {list(x.shape)} does not hold {row_count} rows of {column_count} {bits}-bit values"
        )
    return np.arange(0, 8, bits, dtype=UINT8)


register_op(OpDef("com.microsoft::MatMulNBits", decompose=decompose_matmul_nbits, check_support=_check_weight_format))
register_op(OpDef(_UNPACK_BITS, lower=lower_unpack_bits, evaluate=evaluate_unpack_bits, dtype=input_dtype(), rank=2))
