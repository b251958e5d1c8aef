"""Index tensors: their validation, and what a shader that includes indexing/indices.glsl needs to read them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import INT32, INT64, Shape, TensorSpec, compute_strides, normalize_axis
from glbackend.core.symbolic.array import SymbolicArray, get_elements
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.runtime.device_errors import format_index_error
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param


class DispatchArguments(NamedTuple):
    """Keyword arguments of `Recorder.dispatch`."""

    reads: dict[str, Tensor]
    writes: dict[str, Tensor]
    defines: dict[str, object]
    params: dict[str, Param]
    snippets: dict[str, str]


class Indices(NamedTuple):
    """An index tensor, and how a shader maps its elements to rows of the indexed tensor."""

    tensor: Tensor
    op_name: str = ""  # named by the error for an out-of-range index; empty disables the bounds check
    addressing_file: str = ""  # the GLSL file that defines `get_row_index`
    params: Mapping[str, Param] = {}
    rank: int = 0

    def make_arguments(self, backend: Runtime) -> DispatchArguments:
        tensor = self.tensor
        if is_paired := tensor.dtype == INT64 and not backend.device.has_int64:
            tensor = tensor.view(TensorSpec((tensor.size, 2), INT32))
        defines: dict[str, object] = {
            "INDEX_RANK": self.rank,
            "INDICES_SIGNED": self.tensor.dtype.kind in "if",
            "INDICES_PAIRED": is_paired,
            "BOUNDS_CHECKED": bool(self.op_name),
        }
        arguments = DispatchArguments({"indices": tensor}, {}, defines, dict(self.params), {})
        if self.addressing_file:
            arguments.snippets["addressing"] = f'#include "{self.addressing_file}"'
        if self.op_name:
            flag, code = backend.device_errors.declare_flag(self.op_name)
            arguments.writes["error_flag"], arguments.params["operator_code"] = flag, code
        return arguments


def make_tuple_indices(op_name: str, indices: Tensor, extents: Shape) -> Indices:
    """Read each `len(extents)` consecutive indices as the coordinates of a row in a C-order array of `extents`."""
    return Indices(indices, op_name, "indexing/tuple_indices.glsl", {"extents": extents}, len(extents))


def make_element_indices(op_name: str, indices: Tensor, shape: Shape, axis: int) -> Indices:
    """Read each index as a coordinate along `axis` of `shape`. The other coordinates are the index's own."""
    axis, strides = normalize_axis(axis, len(shape)), compute_strides(shape)
    params: dict[str, Param] = {
        "index_shape": list(map(Divisor, indices.shape)),
        "strides": [stride * (other_axis != axis) for other_axis, stride in enumerate(strides)],
        "axis_extent": shape[axis],
        "axis_stride": strides[axis],
    }
    return Indices(indices, op_name, "indexing/element_indices.glsl", params, len(shape))


def get_tuple_extents(shape: Shape, index_shape: Shape, batch_dims: int = 0) -> Shape:
    """Return the extents of the axes of `shape` that the tuples along the last axis of the indices address."""
    if not 0 <= batch_dims < len(index_shape):
        raise InvalidArgumentError(
            f"batch_dims must be at least 0 and below the rank of indices, {len(index_shape)}, but is {batch_dims}"
        )
    if batch_dims + index_shape[-1] > len(shape) or shape[:batch_dims] != index_shape[:batch_dims]:
        raise InvalidArgumentError(
            f"indices of shape {list(index_shape)} do not fit x of shape {list(shape)}: the first {batch_dims} sizes "
            f"must be equal, and the last size of indices at most {len(shape) - batch_dims}"
        )
    return shape[batch_dims : batch_dims + index_shape[-1]]


def validate_element_indices(indices: TensorSpec, shape: Shape, axis: int) -> None:
    """Raise unless `indices` can address the elements of a tensor of `shape` along `axis`."""
    axis = normalize_axis(axis, len(shape))
    size_pairs = enumerate(zip(indices.shape, shape, strict=False))
    if len(indices.shape) != len(shape) or any(count > size for other, (count, size) in size_pairs if other != axis):
        raise InvalidArgumentError(
            f"indices of shape {list(indices.shape)} do not fit x of shape {list(shape)}: "
            f"they must have its rank, and at most its sizes except on axis {axis}"
        )
    validate_indices(indices, shape[axis : axis + 1])


def validate_indices(indices: TensorSpec | Tensor | NDArray[Any] | SymbolicArray, extents: Shape) -> None:
    """Check the dtype of `indices`, and the values of a host array. Index i addresses `extents[i % len(extents)]`."""
    if indices.dtype.kind != "i":
        raise InvalidArgumentError(f"indices must be signed integers, not {indices.dtype}")
    if not indices.size:
        return
    if not math.prod(extents):
        raise InvalidArgumentError("every index is out of range for an axis of size 0")
    if isinstance(indices, np.ndarray | SymbolicArray):
        values = get_elements(indices)  # faster than NumPy for the typical few elements
        for axis, extent in enumerate(extents):
            coordinates = values[axis :: len(extents)]
            for index in coordinates if isinstance(indices, SymbolicArray) else (min(coordinates), max(coordinates)):
                if not -extent <= index < extent:
                    raise InvalidArgumentError(format_index_error(index, -extent, extent - 1))


def record_range_check(recorder: Recorder, values: Tensor, maximum: int, op_name: str) -> None:
    """Report a device-side error if one of `values` is outside [0, `maximum`], for kernels that only clamp them."""
    arguments = Indices(values, op_name, params={"max_value": maximum}).make_arguments(recorder.backend)
    recorder.dispatch("indexing/check_range.comp", threads=values.size, **arguments._asdict())
