"""Conversion of arguments, attributes and static inputs to integers, shapes and axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glbackend.core.spec import Shape, normalize_axis
from glbackend.core.symbolic.array import SymbolicArray
from glbackend.core.symbolic.values import INTEGER_TYPES, SymbolicInt, find_table
from glbackend.errors import InvalidArgumentError


def to_int_list(values: ArrayLike) -> list[int]:
    """Convert an attribute or a static input to a list of Python integers, which may be symbolic."""
    if isinstance(values, SymbolicArray) and values.dtype.kind == "i" and values.ndim <= 1:
        return list(values.elements)
    if isinstance(values, list | tuple | SymbolicInt) and find_table(
        items := tuple(values) if np.iterable(values) else (values,)
    ):
        return list(items)
    array = np.asarray(values, np.int64)
    if array.ndim > 1 and array.size not in array.shape:
        raise InvalidArgumentError(f"expected a list of integers, not a tensor of shape {list(array.shape)}")
    integers: list[int] = array.reshape(-1).tolist()
    return integers


def to_shape(shape: ArrayLike) -> Shape:
    """Convert an attribute or a static input to a shape."""
    integers = to_int_list(shape)
    if any(size < 0 for size in integers):
        raise InvalidArgumentError(f"shape {integers} has a negative size")
    return tuple(integers)


def normalize_axes(axes: ArrayLike, rank: int) -> list[int]:
    """Return `axes` as non-negative indices, which must be distinct and less than `rank`."""
    normalized = [normalize_axis(axis, rank) for axis in to_int_list(axes)]
    if len(set(normalized)) < len(normalized):
        raise InvalidArgumentError(f"axes {to_int_list(axes)} name an axis twice")
    return normalized


def freeze_sequence(value: Any) -> Any:
    """Return an iterable argument as a tuple, which can be read repeatedly and does not alias the caller's list."""
    return tuple(value) if np.iterable(value) and not isinstance(value, str) else value


def to_scalar(name: str, value: ArrayLike) -> NDArray[Any]:
    """Return the one-element argument `name` as an array of rank 0."""
    array: Any = value if isinstance(value, SymbolicArray) else np.asarray(value)
    if array.size != 1:
        raise InvalidArgumentError(f"{name} must have one element, but has shape {list(array.shape)}")
    scalar: NDArray[Any] = array.reshape(())
    return scalar


def validate_integer(name: str, value: object) -> int:
    """Return the argument `name` as a Python integer."""
    if not isinstance(value, INTEGER_TYPES):
        raise InvalidArgumentError(f"{name} must be an integer, not {value!r}")
    integer: int = value if isinstance(value, SymbolicInt) else int(value)  # type: ignore[assignment]
    return integer


def validate_choice(name: str, value: str, choices: Sequence[str]) -> str:
    """Return the argument `name`, which must be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InvalidArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
