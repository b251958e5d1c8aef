"""What the GEMMs of 8-bit integers share. They accumulate exactly, in int32."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from glbackend.core.spec import FLOAT32, INT32, Shape
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.expression import make_cast, make_inputs
from glbackend.executions.quantized.quantize_linear import make_dequantize_expression
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.quantized.quantize_linear import QUANTIZE
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder

# Reshapes a vector of scales or zero points to broadcast along a matrix's rows or, given the shape of a convolution's
# weights, along its output channels.
ALIGN_PARAMETER = "glbackend.AlignParameter"


def subtract_zero_point(builder: Builder, x: Value, zero_point: Value | None) -> Value:
    """Emit x − zero_point in int32, as an expression, so that it fuses with the quantisation that produced x."""
    if zero_point is None:
        return builder.emit(ELEMENTWISE, x, expression=make_dequantize_expression(None, None))
    zero_point = builder.emit(ALIGN_PARAMETER, zero_point)
    return builder.emit(ELEMENTWISE, x, zero_point, expression=make_dequantize_expression(None, INT32))


def requantize(
    builder: Builder, accumulator: Value, a_scale: Value, b_scale: Value, y_scale: Value, y_zero_point: Value | None
) -> Value:
    """Emit the conversion of an int32 `accumulator` to the output's scale and zero point."""
    a, b, y = (make_cast(scale, FLOAT32) for scale in make_inputs(3))
    multiplier = builder.emit(ELEMENTWISE, a_scale, b_scale, y_scale, expression=a * b / y)
    scaled = builder.emit("Mul", builder.emit("Cast", accumulator, to=FLOAT32), multiplier)
    return builder.emit(QUANTIZE, scaled, None, y_zero_point)


def lower_align_parameter(recorder: Recorder, x: Tensor, weight_shape: Sequence[int] | None = None) -> Tensor:
    return x.view_with_shape(*_get_aligned_shape(x.shape, weight_shape))


def evaluate_align_parameter(x: NDArray[Any], weight_shape: Sequence[int] | None = None) -> NDArray[Any]:
    return x.reshape(_get_aligned_shape(x.shape, weight_shape))


def _get_aligned_shape(shape: Shape, weight_shape: Sequence[int] | None) -> Shape:
    if shape in ((), (1,)):
        return ()
    return shape if len(shape) > 1 else shape + (1,) * (1 if weight_shape is None else len(weight_shape) - 2)


def _infer_aligned_rank(node: Node) -> int | None:
    """A vector's result depends on its length, which the graph does not give."""
    x = node.get_input(0)
    return x.rank if x and x.rank != 1 else None


register_op(
    OpDef(
        ALIGN_PARAMETER,
        lower=lower_align_parameter,
        evaluate=evaluate_align_parameter,
        static_inputs=("weight_shape",),
        dtype=input_dtype(),
        rank=_infer_aligned_rank,
    )
)
