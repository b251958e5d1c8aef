"""Det."""

from glbackend.core.tensor import Tensor
from glbackend.executions.linalg.determinant import GLDeterminant
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_det(recorder: Recorder, x: Tensor) -> Tensor:
    return recorder.apply(GLDeterminant(recorder.backend), x)


def _infer_rank(node: Node) -> int | None:
    rank = input_rank()(node)
    return None if rank is None or rank < 2 else rank - 2


register_op(OpDef("Det", lower=lower_det, dtype=input_dtype(), rank=_infer_rank))
