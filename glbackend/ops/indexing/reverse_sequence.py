"""ReverseSequence."""

from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.reverse_sequence import GLReverseSequence
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_reverse_sequence(
    recorder: Recorder, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    if {batch_axis, time_axis} != {0, 1}:
        raise InvalidArgumentError(
            f"batch_axis and time_axis must be 0 and 1 in either order, not {batch_axis} and {time_axis}"
        )
    return recorder.apply(GLReverseSequence(recorder.backend, time_axis), x, lengths)


register_op(OpDef("ReverseSequence", lower=lower_reverse_sequence, dtype=input_dtype(), rank=input_rank()))
