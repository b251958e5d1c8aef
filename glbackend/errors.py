"""The errors that glbackend raises on purpose."""

from typing import get_args


class GLBackendError(Exception):
    """The base class of every error that glbackend raises on purpose."""


class DriverError(GLBackendError):
    """There is no usable OpenGL driver, or a driver call failed, such as the compilation of a shader."""


class OutOfMemoryError(DriverError, MemoryError):
    """The device or the host is out of memory, or an allocation exceeds the backend's `memory_limit`."""


class UnsupportedError(GLBackendError):
    """A valid request that glbackend or this device does not support."""


class CheckError(GLBackendError):
    """The validation mode (`checked=True`) found undefined behaviour, such as an out-of-bounds access."""


class InvalidArgumentError(GLBackendError, ValueError):
    """An argument is invalid, such as a shape, dtype, axis, input or model."""


def check_choice(name: str, value: object, literal: object) -> None:
    """Raise unless `value`, the argument called `name`, is one of the strings of the `Literal` type `literal`."""
    if not isinstance(value, str) or value not in get_args(literal):
        raise InvalidArgumentError(f"{name} is one of {get_args(literal)}, not {value!r}")
