"""A Transpose that moves the last axis to the channel axis, and leaves its result channels-last."""

from glbackend.core.spec import TensorSpec
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder

CHANNELS_FIRST = "glbackend.ChannelsFirst"


def make_channels_first_perm(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))


def make_channels_last_perm(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def lower_channels_first(recorder: Recorder, x: Tensor, *, rank: int) -> Tensor:
    """The result is a view if the channel count is a multiple of 4."""
    perm = make_channels_first_perm(rank)
    if x.ndim != rank:
        raise InvalidArgumentError(f"the input {x.spec} has rank {x.ndim}, but the permutation {perm} needs {rank}")
    view = StridedView.from_tensor(x).permute_axes(perm)
    return recorder.convert(view, TensorSpec(view.shape, x.dtype).to_channels_last())


register_op(
    OpDef(
        CHANNELS_FIRST,
        lower=lower_channels_first,
        dtype=input_dtype(),
        rank=lambda node: node.attributes["rank"],
        properties=OpProperty.ANY_LAYOUT | OpProperty.PRESERVES_RANGE,
    )
)
