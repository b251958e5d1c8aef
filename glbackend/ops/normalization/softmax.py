"""Softmax and LogSoftmax."""

from glbackend.core.spec import normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.executions.normalization.softmax import GLSoftmax
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

_SINGLE_AXIS_OPSET = 13  # in earlier opsets, `axis` and all later axes are normalised together


def get_softmax_axes(rank: int, axis: int | None, opset: int) -> range:
    """Return the axes that the attribute `axis` selects in `opset`."""
    if opset < _SINGLE_AXIS_OPSET:
        return range(normalize_axis(min(1, rank - 1) if axis is None else axis, rank), rank)
    axis = normalize_axis(-1 if axis is None else axis, rank)
    return range(axis, axis + 1)


def lower_softmax(recorder: Recorder, x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    return recorder.apply(GLSoftmax(recorder.backend, get_softmax_axes(x.ndim, axis, opset)), x)


def lower_log_softmax(recorder: Recorder, x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    return recorder.apply(GLSoftmax(recorder.backend, get_softmax_axes(x.ndim, axis, opset), log=True), x)


register_op(
    OpDef(
        "Softmax",
        lower=lower_softmax,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.ACCUMULATES,
    )
)
register_op(
    OpDef(
        "LogSoftmax",
        lower=lower_log_softmax,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.ACCUMULATES,
    )
)
