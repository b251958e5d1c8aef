"""TensorScatter."""

from glbackend.core.tensor import Tensor
from glbackend.executions.indexing.range import record_range
from glbackend.executions.indexing.tensor_scatter import GLTensorScatter
from glbackend.ops.attributes import restrict_attributes
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_tensor_scatter(
    recorder: Recorder,
    cache: Tensor,
    updates: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    starts = record_range(recorder, cache.shape[:1], step=0) if starts is None else starts
    return recorder.apply(GLTensorScatter(recorder.backend, axis, mode == "circular"), cache, updates, starts)


register_op(
    OpDef(
        "TensorScatter",
        lower=lower_tensor_scatter,
        check_support=restrict_attributes(mode=("linear", "circular")),
        dtype=input_dtype(),
        rank=input_rank(),
    )
)
