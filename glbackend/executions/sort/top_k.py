"""The k largest or smallest elements along an axis."""

from collections.abc import Sequence

from glbackend.core.arguments import validate_integer
from glbackend.core.spec import INT64, TensorSpec, normalize_axis
from glbackend.core.symbolic.values import INTEGER_TYPES
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.scan.scan import collapse_shape
from glbackend.executions.sort.sort import record_sort
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime


class GLTopK(Execution):
    """Selects the `k` largest or smallest elements along one axis of a tensor, in sorted order.

    The outputs are the values and their int64 indices, as contiguous buffers. Of equal values, the one with the lower
    index comes first. NaN counts as the largest value.

    Args:
        backend: The backend that owns the tensors.
        k: The number of elements to select. The size of the axis gives a full stable sort.
        axis: The axis to select along.
        largest: Whether to select the largest elements, in descending order, or the smallest, in ascending order.

    Raises:
        InvalidArgumentError: If `k` is not a non-negative integer or, once the input is known, if `axis` is out of
            range or `k` exceeds its size.
    """

    input_count = 1

    def __init__(self, backend: Runtime, k: int, axis: int = -1, *, largest: bool = True) -> None:
        super().__init__(backend)
        if not isinstance(k, INTEGER_TYPES) or k < 0:
            raise InvalidArgumentError(f"k must be a non-negative integer, got {k!r}")
        self.k, self.axis, self.largest = validate_integer("k", k), axis, bool(largest)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        axis = normalize_axis(self.axis, len(x.shape))
        if self.k > x.shape[axis]:
            raise InvalidArgumentError(
                f"k must be at most {x.shape[axis]}, the size of axis {axis} of {x}, got {self.k}"
            )
        shape = (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        return [TensorSpec(shape, x.dtype), TensorSpec(shape, INT64)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (values, indices) = inputs, outputs
        keys = x.view_with_shape(*collapse_shape(x.shape, self.axis), 1)
        record_sort(
            self, keys, indices.view_with_shape(*collapse_shape(indices.shape, self.axis)), values, self.largest
        )
