"""QuantizeLinear and DequantizeLinear. Decompositions may omit the scale, which skips the scaling."""

from collections.abc import Sequence

from glbackend.core.spec import INT32, DType
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.quantized.quantize_linear import (
    UINT8,
    broadcast_parameter,
    make_dequantize_expression,
    make_quantize_expression,
)
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_rank
from glbackend.runtime.recorder import Recorder

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"


def lower_quantize_linear(
    recorder: Recorder,
    x: Tensor,
    scale: Tensor | None = None,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: DType | None = None,
    saturate: int = 1,  # applies to 8-bit floats only
) -> Tensor:
    parameters = _broadcast_parameters(recorder, x, (scale, zero_point), axis, block_size)
    expression = make_quantize_expression(_get_dtype(scale), _get_dtype(zero_point), output_dtype, precision)
    return apply_expression(recorder, x, *parameters, expression=expression)


def lower_dequantize_linear(
    recorder: Recorder,
    x: Tensor,
    scale: Tensor | None = None,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Tensor:
    parameters = _broadcast_parameters(recorder, x, (scale, zero_point), axis, block_size)
    expression = make_dequantize_expression(_get_dtype(scale), _get_dtype(zero_point), output_dtype)
    return apply_expression(recorder, x, *parameters, expression=expression)


def _broadcast_parameters(
    recorder: Recorder, x: Tensor, parameters: Sequence[Tensor | None], axis: int, block_size: int
) -> list[Tensor]:
    return [
        broadcast_parameter(recorder, parameter, x.shape, axis, block_size)
        for parameter in parameters
        if parameter is not None
    ]


def _get_dtype(tensor: Tensor | None) -> DType | None:
    return None if tensor is None else tensor.dtype


def _infer_quantized_dtype(node: Node) -> DType | None:
    zero_point = node.get_input(2)
    return node.attributes.get("output_dtype") or (zero_point.dtype if zero_point else UINT8)


def _infer_dequantized_dtype(node: Node) -> DType | None:
    scale = node.get_input(1)
    return (node.attributes.get("output_dtype") or scale.dtype) if scale else INT32


register_op(
    OpDef(
        QUANTIZE,
        lower=lower_quantize_linear,
        dtype=_infer_quantized_dtype,
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT,
    )
)
register_op(
    OpDef(
        DEQUANTIZE,
        lower=lower_dequantize_linear,
        dtype=_infer_dequantized_dtype,
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT,
    )
)
