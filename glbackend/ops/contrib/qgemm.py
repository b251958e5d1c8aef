"""QGemm, MatMulIntegerToFloat and DynamicQuantizeMatMul."""

from glbackend.core.spec import FLOAT32
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.quantized.integer_gemm import requantize
from glbackend.ops.quantized.matmul_integer import decompose_matmul_integer
from glbackend.ops.registry import OpDef, register_op


def decompose_qgemm(
    builder: Builder,
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    bias: Value | None = None,
    y_scale: Value | None = None,
    y_zero_point: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Value:
    a, b = (
        builder.emit("Transpose", x, perm=(1, 0)) if transpose else x for x, transpose in ((a, transA), (b, transB))
    )
    accumulator = decompose_matmul_integer(builder, a, b, a_zero_point, b_zero_point)
    if bias is not None:
        accumulator = builder.emit("Add", accumulator, bias)
    a_scale = builder.emit("Mul", a_scale, builder.add_constant(FLOAT32.type(alpha)))
    if y_scale is None:
        return _dequantize_accumulator(builder, accumulator, a_scale, b_scale)
    return requantize(builder, accumulator, a_scale, b_scale, y_scale, y_zero_point)


def decompose_matmul_integer_to_float(
    builder: Builder,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero_point: Value | None = None,
    b_zero_point: Value | None = None,
    bias: Value | None = None,
) -> Value:
    accumulator = decompose_matmul_integer(builder, a, b, a_zero_point, b_zero_point)
    y = _dequantize_accumulator(builder, accumulator, a_scale, b_scale)
    return builder.emit("CastLike", y if bias is None else builder.emit("Add", y, bias), b_scale)


def decompose_dynamic_quantize_matmul(
    builder: Builder, a: Value, b: Value, b_scale: Value, b_zero_point: Value | None = None, bias: Value | None = None
) -> Value:
    a, a_scale, a_zero_point = builder.emit_outputs("DynamicQuantizeLinear", 3, a)
    return decompose_matmul_integer_to_float(builder, a, b, a_scale, b_scale, a_zero_point, b_zero_point, bias)


def _dequantize_accumulator(builder: Builder, accumulator: Value, a_scale: Value, b_scale: Value) -> Value:
    return builder.emit("Mul", builder.emit("Cast", accumulator, to=FLOAT32), builder.emit("Mul", a_scale, b_scale))


register_op(OpDef("com.microsoft::QGemm", decompose=decompose_qgemm))
register_op(OpDef("com.microsoft::MatMulIntegerToFloat", decompose=decompose_matmul_integer_to_float))
register_op(OpDef("com.microsoft::DynamicQuantizeMatMul", decompose=decompose_dynamic_quantize_matmul))
