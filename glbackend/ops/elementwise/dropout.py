"""Dropout, which at inference is the identity."""

from typing import Any

from numpy.typing import NDArray

from glbackend.core.spec import BOOL
from glbackend.core.tensor import Tensor
from glbackend.errors import UnsupportedError
from glbackend.executions.elementwise.expression import Expression, make_call, make_cast, make_cast_like
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.elementwise.elementwise import emit_expression
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

_NO_DROPOUT = "glbackend.NoDropout"  # the identity, after a check that nothing would be dropped
_BOOL_MASK_OPSET = 10  # in earlier opsets, the mask has the input's dtype


def decompose_dropout(
    builder: Builder,
    x: Value,
    ratio: Value | float | None = None,
    training_mode: Value | None = None,
    *,
    seed: int | None = None,
    opset: int,
    output_count: int,
) -> list[Value]:
    def make_all_true_mask(value: Expression) -> Expression:
        mask = make_call("bitwise_or", make_cast(value, BOOL), True)
        return mask if opset >= _BOOL_MASK_OPSET else make_cast_like(mask, value)

    if training_mode is not None:
        x = builder.emit(_NO_DROPOUT, x, training_mode, ratio if isinstance(ratio, Value) else None)
    return [x, emit_expression(builder, make_all_true_mask, x)] if output_count > 1 else [x]


def lower_no_dropout(
    recorder: Recorder, x: Tensor, training_mode: NDArray[Any], ratio: NDArray[Any] | None = None
) -> Tensor:
    if training_mode.any() and (ratio is None or ratio.any()):
        raise UnsupportedError("Dropout in training mode is not supported, unless ratio is 0")
    return x


register_op(OpDef("Dropout", decompose=decompose_dropout))
register_op(
    OpDef(
        _NO_DROPOUT,
        lower=lower_no_dropout,
        static_inputs=("training_mode", "ratio"),
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT,
    )
)
