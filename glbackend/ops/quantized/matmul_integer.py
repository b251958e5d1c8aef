"""MatMulInteger and QLinearMatMul."""

from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.quantized.integer_gemm import ALIGN_PARAMETER, requantize, subtract_zero_point
from glbackend.ops.quantized.quantize_linear import DEQUANTIZE
from glbackend.ops.registry import OpDef, register_op


def decompose_matmul_integer(
    builder: Builder, a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None
) -> Value:
    a = subtract_zero_point(builder, a, a_zero_point)
    return builder.emit("MatMul", a, builder.emit(DEQUANTIZE, b, None, b_zero_point, axis=-1))


def decompose_qlinear_matmul(
    builder: Builder,
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
) -> Value:
    accumulator = decompose_matmul_integer(builder, a, b, a_zero_point, b_zero_point)
    return requantize(builder, accumulator, builder.emit(ALIGN_PARAMETER, a_scale), b_scale, y_scale, y_zero_point)


register_op(OpDef("MatMulInteger", decompose=decompose_matmul_integer))
register_op(OpDef("QLinearMatMul", decompose=decompose_qlinear_matmul))
