"""The contrib QuantizeLinear and DequantizeLinear, and the QLinear operators that compute in floating point."""

from collections.abc import Mapping, Sequence
from typing import Any

from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.quantized.quantize_linear import DEQUANTIZE, QUANTIZE
from glbackend.ops.registry import OpDef, register_op


def decompose_quantize_linear(builder: Builder, *inputs: Value | None, axis: int = 1) -> Value:
    return builder.emit(QUANTIZE, *inputs, axis=axis)


def decompose_dequantize_linear(builder: Builder, *inputs: Value | None, axis: int = 1) -> Value:
    return builder.emit(DEQUANTIZE, *inputs, axis=axis)


def decompose_qlinear_concat(builder: Builder, y_scale: Value, y_zero_point: Value, *inputs: Value, axis: int) -> Value:
    # Each input is requantised first, so that Concat moves only bytes.
    requantized = [builder.emit(QUANTIZE, x, y_scale, y_zero_point) for x in _dequantize_inputs(builder, inputs)]
    return builder.emit("Concat", *requantized, axis=axis)


def decompose_qlinear_where(builder: Builder, condition: Value, *inputs: Value) -> Value:
    y = builder.emit("Where", condition, *_dequantize_inputs(builder, inputs[:6]))
    return _quantize_output(builder, y, inputs[6:], inputs[0])


def _dequantize_inputs(builder: Builder, inputs: Sequence[Value | None]) -> list[Value]:
    """`inputs` holds triples of a tensor, its scale and its zero point."""
    return [builder.emit(DEQUANTIZE, *inputs[start : start + 3]) for start in range(0, len(inputs), 3)]


def _quantize_output(
    builder: Builder, y: Value, parameters: Sequence[Value | None], first_input: Value | None
) -> Value:
    """`parameters` holds a scale and an optional zero point. Without one, the result has the dtype of `first_input`."""
    scale, zero_point = [*parameters, None][:2]
    assert first_input is not None
    if zero_point is None:
        zero_point = builder.emit("CastLike", builder.add_constant(0), first_input)
    return builder.emit(QUANTIZE, y, scale, zero_point)


def _check_channels_first(attributes: Mapping[str, Any]) -> str | None:
    return "channels_last, which only ONNX Runtime's optimiser sets" if attributes.get("channels_last") else None


def _make_qlinear_op_def(op: str, input_count: int) -> OpDef:
    """Define QLinear`op`. Each input is followed by its scale and zero point, and those of the output come last."""

    def decompose(
        builder: Builder, *inputs: Value | None, opset: int, channels_last: int = 0, **attributes: Any
    ) -> Value:
        if op == "Softmax":
            attributes = {"axis": -1, "opset": opset, **attributes}
        y = builder.emit(op, *_dequantize_inputs(builder, inputs[: 3 * input_count]), **attributes)
        return _quantize_output(builder, y, inputs[3 * input_count :], inputs[0])

    return OpDef(f"com.microsoft::QLinear{op}", decompose=decompose, check_support=_check_channels_first)


register_op(OpDef("com.microsoft::QuantizeLinear", decompose=decompose_quantize_linear))
register_op(OpDef("com.microsoft::DequantizeLinear", decompose=decompose_dequantize_linear))
register_op(OpDef("com.microsoft::QLinearConcat", decompose=decompose_qlinear_concat))
register_op(OpDef("com.microsoft::QLinearWhere", decompose=decompose_qlinear_where))
for _op in ("Sigmoid", "LeakyRelu", "Softmax", "ReduceMean", "AveragePool", "GlobalAveragePool"):
    register_op(_make_qlinear_op_def(_op, 1))
for _op in ("Add", "Mul"):
    register_op(_make_qlinear_op_def(_op, 2))
