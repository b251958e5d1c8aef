"""DynamicQuantizeLSTM, as a floating-point LSTM. ONNX Runtime also rounds the input and each state to 8 bits."""

from typing import Any

from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.quantized.quantize_linear import DEQUANTIZE
from glbackend.ops.registry import OpDef, register_op


def decompose_dynamic_quantize_lstm(
    builder: Builder, x: Value, w: Value, r: Value, *inputs: Value | None, output_count: int, **attributes: Any
) -> list[Value]:
    *optional_inputs, w_scale, w_zero_point, r_scale, r_zero_point = inputs
    w = _dequantize_weights(builder, w, w_scale, w_zero_point)
    r = _dequantize_weights(builder, r, r_scale, r_zero_point)
    return builder.emit_outputs("LSTM", output_count, x, w, r, *optional_inputs, **attributes)


def _dequantize_weights(builder: Builder, weights: Value, *parameters: Value | None) -> Value:
    """`weights` is [directions, K, N], with a scale and a zero point for each direction, or for each column too."""
    aligned = (builder.emit("Unsqueeze", builder.emit("Flatten", x, axis=1), axes=(1,)) for x in parameters)
    return builder.emit("Transpose", builder.emit(DEQUANTIZE, weights, *aligned), perm=(0, 2, 1))


register_op(OpDef("com.microsoft::DynamicQuantizeLSTM", decompose=decompose_dynamic_quantize_lstm))
