"""glbackend.Pack, which a traced function uses to change a tensor's packing."""

from glbackend.core.tensor import Tensor
from glbackend.executions.strided.packing import GLPacking
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

PACK = "glbackend.Pack"


def lower_pack(recorder: Recorder, x: Tensor, *, width: int, axis: int = 0, use_padding: bool = True) -> Tensor:
    return recorder.apply(GLPacking(recorder.backend, width, use_padding, axis), x)


register_op(
    OpDef(
        PACK,
        lower=lower_pack,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.MAY_RETURN_INPUT,
    )
)
