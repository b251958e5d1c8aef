"""Tensor specs: shape, dtype, storage and packing."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from glbackend.core.integer_math import ceil_div, round_up
from glbackend.core.symbolic.values import cache_concrete_calls
from glbackend.errors import InvalidArgumentError, UnsupportedError

Shape = tuple[int, ...]
DType = np.dtype[Any]
Storage = Literal["buffer", "image", "texture"]  # "texture" is an application's, and only glsl/frames uses it

MAX_RANK = 8
MAX_ELEMENTS = 2**31 - 2**16  # shaders index with 32-bit integers
PACKINGS = (1, 4, 8, 16)
BOOL, INT32, INT64, UINT32 = (np.dtype(name) for name in ("bool", "int32", "int64", "uint32"))
FLOAT16, FLOAT32, FLOAT64 = (np.dtype(name) for name in ("float16", "float32", "float64"))
DTYPES = frozenset(
    [BOOL, FLOAT16, FLOAT32, FLOAT64, *(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))]
)


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise UnsupportedError(f"rank {rank} is over the limit of {MAX_RANK}")


def normalize_axis(axis: int, rank: int) -> int:
    """Return `axis`, which may count from the end, as a non-negative index."""
    if not isinstance(axis, int | np.integer) or not -rank <= axis < rank:
        raise InvalidArgumentError(f"axis {axis!r} is out of range for a tensor of rank {rank}")
    return int(axis) % rank


@cache_concrete_calls(1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    """Return the shape that `shapes` broadcast to under NumPy's rules."""
    result = [*max([(), *shapes], key=len)]
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            # In this order, a constant 1 adds no guard on a symbolic size.
            if type(size) is int and size == 1:
                continue
            if (type(result[axis]) is int and result[axis] == 1) or (size != result[axis] and result[axis] == 1):
                result[axis] = size
            elif size != result[axis] and size != 1:
                raise InvalidArgumentError(f"shapes {' and '.join(map(str, filter(None, shapes)))} do not broadcast")
    return tuple(result)


@cache_concrete_calls(1024)
def compute_strides(shape: Shape) -> Shape:
    """Return the C-order strides of `shape`, in elements."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


class TensorSpec(NamedTuple):
    """The shape, dtype and memory layout of a tensor. It is immutable and hashable.

    Packing by p stores an axis of length L as ⌈L/p⌉ groups, with the p lanes of a group as a new last axis. The padding
    lanes past L are always zero. Channels-last is the packing whose one group holds the whole axis.

    Attributes:
        shape: The size of each axis.
        dtype: The NumPy dtype of the elements.
        storage: "buffer" for an SSBO, or "image" for a 2-D texture with four elements in each texel. Both hold the
            stored elements in C order.
        packing: The number of lanes in a group, or 1 for no packing.
        packed_axis: The index of the packed axis, or 0 if `packing` is 1.
    """

    shape: Shape
    dtype: DType = FLOAT32
    storage: Storage = "buffer"
    packing: int = 1
    packed_axis: int = 0

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def stored_shape(self) -> Shape:
        """The shape in memory: with packing, the packed axis counts groups, and the lanes are a new last axis."""
        if self.packing == 1:
            return self.shape
        shape, axis = self.shape, self.packed_axis
        return (*shape[:axis], ceil_div(shape[axis], self.packing), *shape[axis + 1 :], self.packing)

    @property
    def stored_size(self) -> int:
        """The number of elements in memory, padding lanes included."""
        size, packing = math.prod(self.shape), self.packing
        if packing == 1 or not size:
            return size
        length = self.shape[self.packed_axis]
        return size // length * (length + -length % packing)

    @property
    def quads(self) -> int:
        """The number of vec4s, or groups of four stored elements. Memory is padded to a whole number of them."""
        return (self.stored_size + 3) >> 2

    @property
    def is_contiguous(self) -> bool:
        """Whether the tensor is an unpacked buffer in C order."""
        return self.packing == 1 and self.storage == "buffer"

    def to_contiguous(self) -> TensorSpec:
        """Return the spec of an unpacked buffer with the same shape and dtype."""
        return TensorSpec(self.shape, self.dtype)

    def with_packing(self, width: int, axis: int) -> TensorSpec:
        """Return this spec with axis `axis`, a non-negative index, packed in groups of `width` lanes."""
        return self._replace(packing=width, packed_axis=axis if width > 1 else 0)

    def to_channels_last(self) -> TensorSpec:
        """Return the spec of a buffer in NHWC order, with C padded to a multiple of four."""
        return TensorSpec(self.shape, self.dtype, "buffer", max(4, round_up(self.shape[1], 4)), 1)

    def with_storage(self, storage: Storage) -> TensorSpec:
        """Return the spec with the same shape and dtype in `storage`, with that storage's default packing."""
        if storage == "buffer" or not self.shape:
            return TensorSpec(self.shape, self.dtype, storage)
        return TensorSpec(self.shape, self.dtype, storage, 4, min(1, len(self.shape) - 1))

    def __str__(self) -> str:
        packing = f", packed by {self.packing} on axis {self.packed_axis}" if self.packing > 1 else ""
        return f"{self.dtype.name}{list(self.shape)} ({self.storage}{packing})"


def validate_dtype(dtype: DTypeLike) -> DType:
    """Return `dtype` as a NumPy dtype in native byte order. Raise if tensors cannot have it."""
    try:
        native = np.dtype(dtype).newbyteorder("=")
    except TypeError:
        raise InvalidArgumentError(f"dtype {dtype!r} is not a data type") from None
    if native not in DTYPES:
        raise UnsupportedError(f"dtype must be bool, an integer type, float16, float32 or float64, not {native}")
    return native


def make_spec(
    shape: Iterable[int] | int, dtype: DTypeLike, storage: Storage, packing: int | None, packed_axis: int | None
) -> TensorSpec:
    """Validate a user's arguments, and return their spec."""
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        raise InvalidArgumentError(f"shape must be made of integers, not {shape!r}") from None
    if sizes and min(sizes) < 0:
        raise InvalidArgumentError(f"shape {sizes} has a negative size")
    check_rank(len(sizes))
    if storage not in ("buffer", "image"):
        raise InvalidArgumentError(f"storage must be 'buffer' or 'image', not {storage!r}")
    spec = TensorSpec(sizes, validate_dtype(dtype)).with_storage(storage)
    if packing is None and packed_axis is None:
        return spec
    width = 4 if packing is None else packing
    if width not in PACKINGS:
        raise InvalidArgumentError(f"packing is one of {PACKINGS}, not {packing!r}")
    axis = spec.packed_axis if packed_axis is None else packed_axis
    return spec.with_packing(width, normalize_axis(axis, len(sizes)) if width > 1 else 0)
