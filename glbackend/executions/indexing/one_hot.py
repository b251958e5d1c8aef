"""One-hot encoding."""

import math
from collections.abc import Sequence

from glbackend.core.spec import TensorSpec, normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.indices import Indices
from glbackend.executions.indexing.lookup import record_lookup
from glbackend.executions.strided.layout import make_contiguous_spec
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor


class GLOneHot(Execution):
    """Insert an axis of `depth` classes at `axis`. The inputs are `[indices, values]`, and `values` is (off, on)."""

    input_count = 2

    def __init__(self, backend: Runtime, depth: int, axis: int) -> None:
        super().__init__(backend)
        if depth < 0:
            raise InvalidArgumentError(f"depth must be 0 or more, not {depth}")
        self.depth, self.axis = depth, axis

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        indices, values = inputs
        if values.size != 2:
            raise InvalidArgumentError(f"values must have 2 elements, not {values.size}")
        axis = normalize_axis(self.axis, len(indices.shape) + 1)
        return [make_contiguous_spec((*indices.shape[:axis], self.depth, *indices.shape[axis:]), values.dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (indices, values), (y,) = inputs, outputs
        inner_size = math.prod(indices.shape[normalize_axis(self.axis, y.ndim) :])
        params = {"inner_size": Divisor(inner_size), "depth": Divisor(self.depth)}
        record_lookup(self, "indexing/one_hot.comp", values, y, params, indices=Indices(indices))
