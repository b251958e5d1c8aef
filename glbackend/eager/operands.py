"""Conversion of the arguments of `functional`, with a `GLBackendError` for each invalid one."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import DType, Shape
from glbackend.core.tensor import Tensor
from glbackend.eager.scalar import Scalar
from glbackend.errors import GLBackendError, InvalidArgumentError
from glbackend.ops.errors import UNEXPECTED_ERRORS


def convert_to_array(value: Any, dtype: DType | None = None) -> NDArray[Any]:
    if isinstance(value, Scalar):
        value, dtype = value.value, value.default_dtype if dtype is None else dtype
    try:
        return np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        target = "an array" if dtype is None else dtype.name
        raise InvalidArgumentError(f"cannot convert a {type(value).__name__} to {target}: {error}") from error


def get_shape(value: Any) -> Shape:
    return value.shape if isinstance(value, Tensor) else convert_to_array(value).shape


def expand_sizes(name: str, sizes: Any, count: int) -> Shape:
    """Return the integers of the parameter `name`. A single integer is repeated `count` times."""
    try:
        is_sequence = isinstance(sizes, Iterable) and getattr(sizes, "ndim", 1) > 0
        return tuple(map(operator.index, sizes)) if is_sequence else (operator.index(sizes),) * count
    except TypeError:
        raise InvalidArgumentError(f"{name} must be an integer or a sequence of integers, not {sizes!r}") from None


def convert_errors[**Parameters, Result](
    function: Callable[Parameters, Result], subject: str = ""
) -> Callable[Parameters, Result]:
    """Re-raise the built-in exceptions that an argument of the wrong type causes as `InvalidArgumentError`."""

    @functools.wraps(function)
    def wrapper(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except (GLBackendError, MemoryError):
            raise
        except UNEXPECTED_ERRORS as error:
            if isinstance(error, TypeError) and error.__traceback__ and error.__traceback__.tb_next is None:
                raise  # the call does not match the signature
            raise InvalidArgumentError(f"invalid argument for {subject or function.__name__}: {error}") from error

    return wrapper
