"""Tensors: a spec, and the device memory that holds the data."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from glbackend.core.integer_math import ceil_div, maximum, next_power_of_two
from glbackend.core.spec import MAX_ELEMENTS, DType, Shape, Storage, TensorSpec
from glbackend.core.tensor_operators import TensorOperators
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.gl.device import Device
from glbackend.gl.memory import Allocation, ImageShape

_MIN_IMAGE_ROW = 1024  # each longer row length compiles new programs
_STRIP_BYTES, _STRIP_ROWS = 32, 128


class TensorOwner(Protocol):
    """What this layer needs of a backend."""

    device: Device

    def read(self, tensors: Iterable[Tensor]) -> list[NDArray[Any]]: ...

    def write(self, tensor: Tensor, array: ArrayLike) -> None: ...


class Tensor(TensorOperators):
    """An array on the device, from `GLBackend.tensor` or `GLBackend.empty`. It is freed when it is unreferenced.

    Attributes:
        backend: The `GLBackend` that owns the tensor.
        spec: Its `TensorSpec`.
    """

    __slots__ = ("allocation", "backend", "spec")

    def __init__(self, backend: TensorOwner, spec: TensorSpec, allocation: Allocation) -> None:
        self.backend: Any = backend  # a `GLBackend`, whose class is in a higher layer
        self.spec = spec
        self.allocation = allocation

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of the elements."""
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.spec.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.spec.size

    @property
    def storage(self) -> Storage:
        """Either "buffer" or "image"."""
        return self.spec.storage

    @property
    def packing(self) -> int:
        """The number of lanes in a group of the packed axis, or 1 for no packing."""
        return self.spec.packing

    @property
    def packed_axis(self) -> int | None:
        """The index of the packed axis, or None for no packing."""
        return self.spec.packed_axis if self.spec.packing > 1 else None

    def numpy(self, packed: bool = False) -> NDArray[Any]:
        """Wait for the data, and download it.

        Args:
            packed: Whether to return the stored layout, with shape `spec.stored_shape`.

        Returns:
            A new array.

        Raises:
            InvalidArgumentError: A shader that computed the data found an out-of-range index.
            GLBackendError: The backend is closed.
        """
        owner: TensorOwner = self.backend
        return owner.read([self.view_as_stored() if packed else self])[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InvalidArgumentError("copy must be True or None, not False: a tensor reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __float__(self) -> float:
        if self.size != 1:
            raise InvalidArgumentError(f"float() needs a tensor with one element, not {self.spec}")
        return float(self.numpy().item())

    def write(self, array: ArrayLike) -> None:
        """Replace the data.

        Args:
            array: The new values, with the tensor's shape and dtype. It may be modified once the call returns.

        Raises:
            InvalidArgumentError: The shape or dtype differs, or the tensor cannot be written.
        """
        self.backend.write(self, array)

    def view(self, spec: TensorSpec) -> Tensor:
        """Return a tensor with the same allocation and `spec`, which must have the same stored size."""
        return Tensor(self.backend, spec, self.allocation)

    def view_as_stored(self) -> Tensor:
        """Return a view with shape `spec.stored_shape` and no packing."""
        return self.view(TensorSpec(self.spec.stored_shape, self.dtype, self.storage))

    def view_with_shape(self, *shape: int) -> Tensor:
        """Return a view with `shape`. The tensor must be unpacked and have the same number of elements."""
        if self.packing > 1 or math.prod(shape) != self.size:
            raise InvalidArgumentError(f"cannot view {self.spec} with shape {list(shape)}")
        return self.view(TensorSpec(shape, self.dtype, self.storage))

    def __repr__(self) -> str:
        return f"<Tensor {self.spec}>"


def read_array(data: Tensor | NDArray[Any]) -> NDArray[Any]:
    """Return `data` on the host, after a download if it is a tensor."""
    return data.numpy() if isinstance(data, Tensor) else data


def make_virtual_tensor(backend: TensorOwner, spec: TensorSpec) -> Tensor:
    """Return a tensor whose allocation has no resource yet."""
    vec4_count = spec.quads or 1
    if vec4_count * 4 > MAX_ELEMENTS:
        raise UnsupportedError(f"{spec} is over the limit of {MAX_ELEMENTS:,} elements")
    image = compute_image_shape(spec, backend.device) if spec.storage == "image" else None
    nbytes = vec4_count * 4 * spec.dtype.itemsize
    return Tensor(backend, spec, Allocation(nbytes if spec.dtype.itemsize >= 4 else maximum(16, nbytes), image))


def compute_image_row_length(spec: TensorSpec, device: Device) -> int:
    """Return the number of texels in a full row of an image. lib/tensor/texels.glsl defines their order."""
    min_length = ceil_div(_count_texels(spec), device.max_image_side)
    if min_length > device.max_image_side:
        raise UnsupportedError(f"{spec} does not fit a texture of {device.max_image_side}² texels")
    return min(max(_MIN_IMAGE_ROW, next_power_of_two(min_length)), device.max_image_side)


def compute_image_shape(spec: TensorSpec, device: Device) -> ImageShape:
    """Return the dimensions of the texture that stores `spec`."""
    row_length, bits = compute_image_row_length(spec, device), min(32, 8 * spec.dtype.itemsize)
    strip_width = _STRIP_BYTES * 2 // bits
    row_count = 2 * ceil_div(_count_texels(spec), 2 * strip_width)  # of all strips together
    width = min(row_length, strip_width * ceil_div(row_count, _STRIP_ROWS))
    height = min(row_count, _STRIP_ROWS * ceil_div(_count_texels(spec), row_length * _STRIP_ROWS))
    return ImageShape(width, height, bits)


def _count_texels(spec: TensorSpec) -> int:
    return max(1, spec.quads) * (2 if spec.dtype.itemsize == 8 else 1)
