"""DynamicQuantizeLinear: one node computes the parameters, and an expression, which can fuse, quantises."""

from glbackend.core.spec import FLOAT32
from glbackend.core.tensor import Tensor
from glbackend.executions.quantized.dynamic_quantize_linear import GLQuantizationParameters
from glbackend.executions.quantized.quantize_linear import UINT8, make_quantize_expression
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder

_QUANTIZATION_PARAMETERS = "glbackend.QuantizationParameters"


def decompose_dynamic_quantize_linear(builder: Builder, x: Value) -> list[Value]:
    scale, zero_point = builder.emit_outputs(_QUANTIZATION_PARAMETERS, 2, x)
    y = builder.emit(ELEMENTWISE, x, scale, zero_point, expression=make_quantize_expression(FLOAT32, UINT8))
    return [y, scale, zero_point]


def lower_quantization_parameters(recorder: Recorder, x: Tensor) -> list[Tensor]:
    return recorder.apply_all(GLQuantizationParameters(recorder.backend), [x])


register_op(OpDef("DynamicQuantizeLinear", decompose=decompose_dynamic_quantize_linear))
register_op(
    OpDef(
        _QUANTIZATION_PARAMETERS,
        lower=lower_quantization_parameters,
        dtype=[FLOAT32, UINT8],
        rank=0,
        properties=OpProperty.ANY_LAYOUT,
    )
)
