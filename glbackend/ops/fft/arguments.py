"""Scalar inputs of the signal processing operators."""

from numpy.typing import ArrayLike

from glbackend.core.arguments import to_int_list
from glbackend.errors import InvalidArgumentError


def validate_integer(name: str, value: ArrayLike, minimum: int = 1) -> int:
    """Return the static input `name` as an integer."""
    integers = to_int_list(value)
    if len(integers) != 1 or integers[0] < minimum:
        raise InvalidArgumentError(f"{name} must be one integer of at least {minimum}, got {integers}")
    return integers[0]
