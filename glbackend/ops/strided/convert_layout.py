"""glbackend.ConvertLayout, which gives a result of `functional` the storage and packing that its caller sees."""

from glbackend.core.spec import PACKINGS, Storage
from glbackend.core.tensor import Tensor
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

CONVERT_LAYOUT = "glbackend.ConvertLayout"


def lower_convert_layout(recorder: Recorder, x: Tensor, *, storage: Storage, keep_packing: bool) -> Tensor:
    """Return `x` in `storage`, with that storage's default packing unless `keep_packing` preserves a public one."""
    if keep_packing and x.packing in PACKINGS and (x.storage == storage or x.packing > 1):
        return recorder.convert(x, x.spec._replace(storage=storage))
    return recorder.convert(x, x.spec.with_storage(storage))


register_op(
    OpDef(
        CONVERT_LAYOUT,
        lower=lower_convert_layout,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.PRESERVES_RANGE | OpProperty.MAY_RETURN_INPUT,
    )
)
