"""Small host arrays whose elements depend on sizes, such as the result of Shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from glbackend.core.symbolic.values import apply_function, find_table, force_value


class SymbolicArray:
    """An array of a constant shape, with `elements` in C order. Those of a floating-point array are its bit patterns.

    NumPy's functions accept it, and force the value of every element.
    """

    __slots__ = ("dtype", "elements", "shape")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...], elements: tuple[int, ...]) -> None:
        self.dtype, self.shape, self.elements = dtype, shape, elements

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshape(self, shape: tuple[int, ...]) -> SymbolicArray:
        return SymbolicArray(self.dtype, shape, self.elements)

    def item(self) -> Any:
        return self.elements[0] if self.dtype.kind == "i" else np.asarray(self).item()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(_build_array(self.dtype, self.shape, force_value(self.elements)), dtype)

    def __eq__(self, other: object) -> Any:
        return np.asarray(self) == other

    def __bool__(self) -> bool:
        return bool(np.asarray(self))


def make_host_array(dtype: np.dtype[Any], shape: tuple[int, ...], elements: Sequence[int]) -> Any:
    """Return a `SymbolicArray`, or an ndarray if no element is symbolic."""
    elements = tuple(elements)
    return SymbolicArray(dtype, shape, elements) if find_table(elements) else _build_array(dtype, shape, elements)


def get_elements(array: NDArray[Any] | SymbolicArray) -> tuple[int, ...]:
    """Return the elements as a `SymbolicArray` holds them."""
    if isinstance(array, SymbolicArray):
        return array.elements
    return tuple(array.view(_get_element_dtype(array.dtype)).ravel().tolist())


def to_argument(array: Any) -> Any:
    """Return `array` as an argument for `apply_function`, whose function then gets an ndarray."""
    if isinstance(array, SymbolicArray):
        return apply_function(_build_array, array.dtype, array.shape, array.elements)
    return array


def _build_array(dtype: np.dtype[Any], shape: tuple[int, ...], elements: tuple[int, ...]) -> NDArray[Any]:
    return np.array(elements, _get_element_dtype(dtype)).view(dtype).reshape(shape)


def _get_element_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind in "iu" else np.dtype(f"u{dtype.itemsize}")
