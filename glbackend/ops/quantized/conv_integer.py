"""ConvInteger and QLinearConv."""

from typing import Any

from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.quantized.integer_gemm import ALIGN_PARAMETER, requantize, subtract_zero_point
from glbackend.ops.quantized.quantize_linear import DEQUANTIZE
from glbackend.ops.registry import OpDef, register_op


def decompose_conv_integer(
    builder: Builder,
    x: Value,
    w: Value,
    x_zero_point: Value | None = None,
    w_zero_point: Value | None = None,
    bias: Value | None = None,
    **attributes: Any,
) -> Value:
    x = subtract_zero_point(builder, x, x_zero_point)
    return builder.emit("Conv", x, builder.emit(DEQUANTIZE, w, None, w_zero_point, axis=0), bias, **attributes)


def decompose_qlinear_conv(
    builder: Builder,
    x: Value,
    x_scale: Value,
    x_zero_point: Value,
    w: Value,
    w_scale: Value,
    w_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
    bias: Value | None = None,
    **attributes: Any,
) -> Value:
    accumulator = decompose_conv_integer(builder, x, w, x_zero_point, w_zero_point, bias, **attributes)
    w_scale = builder.emit(ALIGN_PARAMETER, w_scale, builder.emit("Shape", w))
    return requantize(builder, accumulator, x_scale, w_scale, y_scale, y_zero_point)


register_op(OpDef("ConvInteger", decompose=decompose_conv_integer))
register_op(OpDef("QLinearConv", decompose=decompose_qlinear_conv))
