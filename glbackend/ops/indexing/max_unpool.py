"""MaxUnpool."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from glbackend.core.arguments import to_shape
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.max_unpool import GLMaxUnpool
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.strided.shape import infer_list_length
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_max_unpool(
    recorder: Recorder,
    x: Tensor,
    indices: Tensor,
    output_shape: ArrayLike | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    rank = x.ndim - 2
    strides, pads = strides or (1,) * rank, pads or (0,) * 2 * rank
    if not rank == len(kernel_shape) == len(strides) == len(pads) / 2:
        raise InvalidArgumentError(
            f"kernel_shape {list(kernel_shape)} and strides {list(strides)} must have one element, "
            f"and pads {list(pads)} two, for each spatial axis of shape {list(x.shape)}"
        )
    axes = zip(x.shape[2:], strides, kernel_shape, pads, pads[rank:], strict=False)
    spatial_shape = [(size - 1) * stride + kernel - before - after for size, stride, kernel, before, after in axes]
    shape = to_shape([*x.shape[:2], *spatial_shape] if output_shape is None else output_shape)
    return recorder.apply(GLMaxUnpool(recorder.backend, shape), x, indices)


register_op(
    OpDef(
        "MaxUnpool",
        lower=lower_max_unpool,
        static_inputs=("output_shape",),
        dtype=input_dtype(),
        rank=lambda node: infer_list_length(node, 2) if node.get_input(2) else input_rank()(node),
    )
)
