"""Col2Im."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from glbackend.core.arguments import to_shape
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.col2im import GLCol2Im
from glbackend.executions.window import WindowOptions
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.strided.shape import infer_list_length
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder


def lower_col2im(
    recorder: Recorder,
    x: Tensor,
    image_shape: ArrayLike,
    block_shape: ArrayLike,
    *,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    image, block = to_shape(image_shape), to_shape(block_shape)
    rank = len(image)
    strides, pads, dilations = strides or (1,) * rank, pads or (0,) * 2 * rank, dilations or (1,) * rank
    if not 0 < rank == len(block) == len(strides) == len(dilations) == len(pads) / 2:
        raise InvalidArgumentError(
            f"block_shape {list(block)}, strides {list(strides)} and dilations {list(dilations)} must have one "
            f"element, and pads {list(pads)} two, for each axis of a nonempty image_shape, which is {list(image)}"
        )
    # One window for each axis, since a window has at most three axes and an image may have more.
    windows = [
        WindowOptions([strides[axis]], pads[axis::rank], [dilations[axis]]).resolve_window(
            (image[axis],), [block[axis]]
        )
        for axis in range(rank)
    ]
    return recorder.apply(GLCol2Im(recorder.backend, windows), x)


def _infer_rank(node: Node) -> int | None:
    spatial_rank = infer_list_length(node, 1, "image_shape")
    return None if spatial_rank is None else 2 + spatial_rank


register_op(
    OpDef(
        "Col2Im",
        lower=lower_col2im,
        static_inputs=("image_shape", "block_shape"),
        dtype=input_dtype(),
        rank=_infer_rank,
    )
)
