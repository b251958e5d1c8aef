"""GlobalAveragePool, GlobalMaxPool and GlobalLpPool: reductions over the spatial axes."""

from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.reduce.kernel import Reduction, reduce_tensor
from glbackend.executions.reduce.reduce import make_norm_reduction
from glbackend.ops.reduce.reduce import reduce_mean
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def get_spatial_axes(x: Tensor) -> range:
    """Return the axes after the batch and channel axes."""
    if x.ndim < 2:
        raise InvalidArgumentError(f"the input must have a batch axis and a channel axis, got {x.spec}")
    return range(2, x.ndim)


def lower_global_average_pool(recorder: Recorder, x: Tensor) -> Tensor:
    return reduce_mean(recorder, x, get_spatial_axes(x), keepdims=True)


def lower_global_max_pool(recorder: Recorder, x: Tensor) -> Tensor:
    return reduce_tensor(recorder, Reduction("max"), x, get_spatial_axes(x))


def lower_global_lp_pool(recorder: Recorder, x: Tensor, *, p: float = 2) -> Tensor:
    return reduce_tensor(recorder, make_norm_reduction(p), x, get_spatial_axes(x))


register_op(
    OpDef(
        "GlobalAveragePool",
        lower=lower_global_average_pool,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.PRESERVES_RANGE | OpProperty.READS_CHANNELS_LAST,
    )
)
register_op(
    OpDef(
        "GlobalMaxPool",
        lower=lower_global_max_pool,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.PRESERVES_RANGE,
    )
)
register_op(
    OpDef(
        "GlobalLpPool",
        lower=lower_global_lp_pool,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT,
    )
)
