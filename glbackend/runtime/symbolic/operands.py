"""Splits tensors and host arrays into their structure, which keys a cache, and their integers, which may be symbols."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from glbackend.core.spec import DType, Shape, Storage, TensorSpec
from glbackend.core.symbolic.array import SymbolicArray, get_elements, make_host_array
from glbackend.core.symbolic.values import specialize
from glbackend.core.tensor import Tensor

MAX_SYMBOLIC_ELEMENTS = 32  # a larger host array is a constant of the plan


class TensorStructure(NamedTuple):
    """Its integers are the sizes and then the packing."""

    dtype: DType
    storage: Storage
    packed_axis: int
    rank: int

    @property
    def integer_count(self) -> int:
        return self.rank + 1


class ArrayStructure(NamedTuple):
    """Its integers are the elements, unless `data` holds them."""

    dtype: DType
    shape: Shape
    data: bytes | None = None

    @property
    def integer_count(self) -> int:
        return math.prod(self.shape) if self.data is None else 0


type Structure = tuple[TensorStructure | ArrayStructure | None, ...]


def split_operands(operands: Iterable[Any], splits_arrays: bool = False) -> tuple[Structure, list[int]]:
    """With `splits_arrays`, small ndarrays give their elements as integers, like symbolic arrays."""
    structure: list[Any] = []
    integers: list[int] = []
    for x in operands:
        if isinstance(x, Tensor):
            shape, dtype, storage, packing, packed_axis = x.spec
            structure.append(tuple.__new__(TensorStructure, (dtype, storage, packed_axis, len(shape))))
            integers += shape
            integers.append(packing)
        elif x is None:
            structure.append(None)
        elif isinstance(x, SymbolicArray) or (splits_arrays and x.size <= MAX_SYMBOLIC_ELEMENTS and x.dtype != bool):
            structure.append(ArrayStructure(x.dtype, x.shape))
            integers += get_elements(x)
        else:
            structure.append(ArrayStructure(x.dtype, x.shape, x.tobytes()))
    return tuple(structure), integers


def join_operands(
    structure: Structure, integers: Sequence[int], make_tensor: Callable[[TensorSpec], Tensor]
) -> list[Any]:
    """Invert `split_operands`. Symbolic sizes get the guard that they are positive, or else zero."""
    remaining = iter(integers)
    operands: list[Any] = []
    for item in structure:
        values = list(itertools.islice(remaining, item.integer_count)) if item else []
        if isinstance(item, TensorStructure):
            *shape, packing = values
            sizes = tuple([size if size > 0 else specialize(size) for size in shape])
            operands.append(make_tensor(TensorSpec(sizes, item.dtype, item.storage, packing, item.packed_axis)))
        elif item is None:
            operands.append(None)
        elif item.data is None:
            operands.append(make_host_array(item.dtype, item.shape, values))
        else:
            operands.append(np.frombuffer(item.data, item.dtype).reshape(item.shape))
    return operands
