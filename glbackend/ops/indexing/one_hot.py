"""OneHot."""

from numpy.typing import ArrayLike

from glbackend.core.arguments import to_scalar
from glbackend.core.tensor import Tensor
from glbackend.executions.indexing.one_hot import GLOneHot
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_one_hot(recorder: Recorder, indices: Tensor, depth: ArrayLike, values: Tensor, *, axis: int = -1) -> Tensor:
    class_count = to_scalar("depth", depth).item()
    class_count = int(class_count) if isinstance(class_count, float) else class_count
    return recorder.apply(GLOneHot(recorder.backend, class_count, axis), indices, values)


register_op(
    OpDef("OneHot", lower=lower_one_hot, static_inputs=("depth",), dtype=input_dtype(2), rank=input_rank(offset=1))
)
