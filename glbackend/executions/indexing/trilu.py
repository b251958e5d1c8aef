"""Keeping a band of diagonals of each matrix."""

from collections.abc import Sequence

from glbackend.core.integer_math import maximum, minimum
from glbackend.core.spec import Shape, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.lookup import record_lookup
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param


class GLTrilu(Execution):
    """Keep the diagonals from `min_diagonal` to `max_diagonal` of the last two axes, and zero the other elements.

    The main diagonal is 0, and None is no limit. The input has `shape`, or is a scalar that is broadcast to it.
    """

    input_count = 1

    def __init__(self, backend: Runtime, shape: Shape, min_diagonal: int | None, max_diagonal: int | None) -> None:
        super().__init__(backend)
        if len(shape) < 2:
            raise InvalidArgumentError(f"x must have rank 2 or more, but has shape {list(shape)}")
        self.shape = shape
        self.min_diagonal = -shape[-2] if min_diagonal is None else min_diagonal
        self.max_diagonal = shape[-1] if max_diagonal is None else max_diagonal

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return [TensorSpec(self.shape, inputs[0].dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        row_count, column_count = self.shape[-2:]
        params: dict[str, Param] = {
            "row_count": Divisor(row_count),
            "column_count": Divisor(column_count),
            "diagonals": [
                minimum(maximum(k, -row_count), column_count) for k in (self.min_diagonal, self.max_diagonal)
            ],
            "x_stride": int(x.ndim > 0),
        }
        record_lookup(self, "indexing/trilu.comp", x, y, params)
