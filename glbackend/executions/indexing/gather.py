"""Reading a tensor at indices."""

import math
from collections.abc import Sequence

from glbackend.core.arguments import validate_choice, validate_integer
from glbackend.core.spec import TensorSpec, normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.indices import (
    get_tuple_extents,
    make_element_indices,
    make_tuple_indices,
    validate_element_indices,
    validate_indices,
)
from glbackend.executions.indexing.lookup import record_lookup
from glbackend.executions.strided.layout import make_contiguous_spec
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param


class GLGather(Execution):
    """Read `x` at `indices`, bit for bit. The inputs are `[x, indices]`.

    Indices are signed integers, and negative ones count from the end. An out-of-range index raises
    `InvalidArgumentError` when the result is read.

    Args:
        backend: The backend that owns the tensors.
        axis: The axis that the indices address, in the modes "take" and "elements".
        mode: "take" selects slices, like `numpy.take`. "elements" selects single elements, like
            `numpy.take_along_axis` without broadcasting. "nd" reads the last axis of `indices` as coordinates along
            the leading axes of `x`, like ONNX's GatherND.
        batch_dims: In the mode "nd", the number of leading axes that `x` and `indices` share.

    Raises:
        InvalidArgumentError: If an argument is invalid or does not apply to `mode`, or if `indices` does not fit `x`.
    """

    input_count = 2

    def __init__(self, backend: Runtime, axis: int = 0, mode: str = "take", batch_dims: int = 0) -> None:
        super().__init__(backend)
        self.mode = validate_choice("mode", mode, ("take", "elements", "nd"))
        self.axis, self.batch_dims = validate_integer("axis", axis), validate_integer("batch_dims", batch_dims)
        unused_name, unused_value = ("axis", axis) if mode == "nd" else ("batch_dims", batch_dims)
        if unused_value:
            raise InvalidArgumentError(f"{unused_name} must be 0 in mode {mode!r}, not {unused_value}")

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        x, indices = inputs
        if self.mode == "take":
            axis = normalize_axis(self.axis, len(x.shape))
            validate_indices(indices, x.shape[axis : axis + 1])
            shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        elif self.mode == "elements":
            validate_element_indices(indices, x.shape, self.axis)
            shape = indices.shape
        else:
            extents = get_tuple_extents(x.shape, indices.shape, self.batch_dims)
            validate_indices(indices, extents)
            shape = (*indices.shape[:-1], *x.shape[self.batch_dims + len(extents) :])
        return [make_contiguous_spec(shape, x.dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        # Every mode reads x as [batch, row_count, row_length], and each index or tuple selects a row.
        (x, index_tensor), (y,) = inputs, outputs
        index_count = indices_per_batch = index_tensor.size
        if self.mode == "take":
            axis = normalize_axis(self.axis, x.ndim)
            row_count, row_length = x.shape[axis], math.prod(x.shape[axis + 1 :])
            indices = make_tuple_indices("Gather", index_tensor, (row_count,))
        elif self.mode == "elements":
            row_count, row_length = x.size, 1
            indices = make_element_indices("GatherElements", index_tensor, x.shape, self.axis)
        else:
            extents = get_tuple_extents(x.shape, index_tensor.shape, self.batch_dims)
            row_count, row_length = math.prod(extents), math.prod(x.shape[self.batch_dims + len(extents) :])
            index_count = math.prod(index_tensor.shape[:-1])
            indices_per_batch = math.prod(index_tensor.shape[self.batch_dims : -1])
            indices = make_tuple_indices("GatherND", index_tensor, extents)
        params: dict[str, Param] = {
            "row_count": row_count,
            "row_length": Divisor(row_length),
            "index_count": Divisor(index_count),
            "indices_per_batch": Divisor(indices_per_batch),
        }
        record_lookup(self, "indexing/gather.comp", x, y, params, run_length=row_length, indices=indices)
