"""Sampling grids from affine matrices."""

from collections.abc import Sequence

from glbackend.core.spec import Shape, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.image.compute_dtype import check_same_float_dtype, get_compute_dtype
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.accessors import get_glsl_type
from glbackend.shader.params import Divisor


class GLAffineGrid(Execution):
    """Maps matrices theta, [N, rank, rank + 1], to the grid for an output of shape `size`, [N, C, *spatial axes]."""

    input_count = 1

    def __init__(self, backend: Runtime, size: Shape, align_corners: bool) -> None:
        super().__init__(backend)
        self._size, self._rank, self._align_corners = size, len(size) - 2, align_corners

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (theta,), size, rank = inputs, self._size, self._rank
        if rank < 1 or theta.shape != (size[0], rank, rank + 1):
            raise InvalidArgumentError(f"theta of shape {list(theta.shape)} does not fit size {list(size)}")
        check_same_float_dtype(theta=theta)
        return [TensorSpec((size[0], *size[2:], rank), theta.dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (theta,), (y,) = inputs, outputs
        compute_type = get_glsl_type(get_compute_dtype(theta.dtype))
        self.dispatch(
            "image/affine_grid.comp",
            reads={"theta": theta},
            writes={"y": y},
            defines={"RANK": self._rank, "ALIGN_CORNERS": self._align_corners, "T": compute_type},
            params={"output_size": [Divisor(extent) for extent in self._size[:1:-1]]},
            threads=y.size,
        )
