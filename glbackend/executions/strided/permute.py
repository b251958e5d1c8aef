"""Permuting axes. This is the model for the other executions; its ONNX adapter is ops/strided/transpose.py."""

from collections.abc import Sequence

from glbackend.core.arguments import freeze_sequence
from glbackend.core.spec import TensorSpec, normalize_axis
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime


class GLPermute(Execution):
    """`numpy.transpose`, bit for bit and in one pass, between any storages and packings.

    Args:
        backend: The backend that owns the tensors.
        dims: For each axis of the output, the axis of the input. Negative axes count from the end.

    Raises:
        InvalidArgumentError: If `dims` is not a permutation of the input's axes.
    """

    input_count = 1
    any_layout = True

    def __init__(self, backend: Runtime, dims: Sequence[int]) -> None:
        super().__init__(backend)
        self.dims = validate_permutation(freeze_sequence(dims))

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        if len(x.shape) != len(self.dims):
            raise InvalidArgumentError(f"permutation {self.dims} does not fit {x}, of rank {len(x.shape)}")
        return [TensorSpec(tuple(x.shape[axis] for axis in self.dims), x.dtype).with_storage(x.storage)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.copy(StridedView.from_tensor(inputs[0]).permute_axes(self.dims), outputs[0])


def validate_permutation(dims: Sequence[int]) -> tuple[int, ...]:
    """Return `dims` with its negative axes normalized."""
    try:
        axes = tuple(normalize_axis(axis, len(dims)) for axis in dims)
        if len(set(axes)) == len(axes):
            return axes
    except (InvalidArgumentError, TypeError):
        pass
    raise InvalidArgumentError(f"dims {dims!r} is not a permutation: it must list each axis exactly once")
