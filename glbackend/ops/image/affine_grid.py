"""AffineGrid."""

from numpy.typing import ArrayLike

from glbackend.core.arguments import to_shape
from glbackend.core.tensor import Tensor
from glbackend.executions.image.affine_grid import GLAffineGrid
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import get_constant_size, input_dtype
from glbackend.runtime.recorder import Recorder


def lower_affine_grid(recorder: Recorder, theta: Tensor, size: ArrayLike, *, align_corners: int = 0) -> Tensor:
    return recorder.apply(GLAffineGrid(recorder.backend, to_shape(size), bool(align_corners)), theta)


register_op(
    OpDef(
        "AffineGrid",
        lower=lower_affine_grid,
        static_inputs=("size",),
        dtype=input_dtype(),
        rank=lambda node: get_constant_size(node.get_input(1)),
    )
)
