"""The inverse of max pooling: a scatter into zeros at flat indices."""

from collections.abc import Sequence

from glbackend.core.spec import Shape, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.indices import make_tuple_indices, validate_indices
from glbackend.executions.indexing.scatter import record_replacement
from glbackend.executions.strided.layout import make_contiguous_spec
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime


class GLMaxUnpool(Execution):
    """Write each element of `x` at its flat index into zeros of `output_shape`. The inputs are `[x, indices]`."""

    input_count = 2

    def __init__(self, backend: Runtime, output_shape: Shape) -> None:
        super().__init__(backend)
        self.output_shape = output_shape

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        x, indices = inputs
        if indices.shape != x.shape:
            raise InvalidArgumentError(f"indices must have the shape of x, {list(x.shape)}, not {list(indices.shape)}")
        spec = make_contiguous_spec(self.output_shape, x.dtype)
        validate_indices(indices, (spec.size,))
        return [spec]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x, indices), (y,) = inputs, outputs
        record_replacement(self, None, make_tuple_indices("MaxUnpool", indices, (y.size,)), x, y, row_length=1)
