"""LRN: local response normalisation."""

from glbackend.core.tensor import Tensor
from glbackend.executions.normalization.lrn import GLLocalResponseNorm
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_lrn(
    recorder: Recorder, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    return recorder.apply(GLLocalResponseNorm(recorder.backend, size, alpha, beta, bias), x)


register_op(
    OpDef(
        "LRN",
        lower=lower_lrn,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.ACCUMULATES,
    )
)
