"""CumSum, CumProd and LogCumSumExp."""

import functools
from typing import Any

from numpy.typing import NDArray

from glbackend.core.arguments import to_int_list
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.scan.scan import GLScan
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def _lower_cumulative(
    op: str, recorder: Recorder, x: Tensor, axis: NDArray[Any], *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    axes = to_int_list(axis)
    if len(axes) != 1:
        raise InvalidArgumentError(f"axis must have one element, got {axes}")
    return recorder.apply(GLScan(recorder.backend, op, axes[0], exclusive=bool(exclusive), reverse=bool(reverse)), x)


def lower_log_cum_sum_exp(recorder: Recorder, x: Tensor, *, axis: int = 0) -> Tensor:
    return recorder.apply(GLScan(recorder.backend, "logsumexp", axis), x)


for _name, _op in {"CumSum": "sum", "CumProd": "prod"}.items():
    register_op(
        OpDef(
            _name,
            lower=functools.partial(_lower_cumulative, _op),
            static_inputs=("axis",),
            dtype=input_dtype(),
            rank=input_rank(),
        )
    )
register_op(OpDef("LogCumSumExp", lower=lower_log_cum_sum_exp, dtype=input_dtype(), rank=input_rank()))
