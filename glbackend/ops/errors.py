"""Attributes errors to the node whose operator raised them."""

import contextlib
from collections.abc import Iterator

from glbackend.errors import GLBackendError, InvalidArgumentError, OutOfMemoryError

# What an operator's code raises for inputs or attributes that its checks do not cover.
UNEXPECTED_ERRORS = (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)


def add_node_context(node: object, error: Exception) -> GLBackendError:
    """Return a `GLBackendError` with the message of `error` and the name of `node`."""
    if isinstance(error, GLBackendError):
        return type(error)(f"{node}: {error}")
    if isinstance(error, MemoryError):
        return OutOfMemoryError(f"{node}: the host ran out of memory ({error})")
    return InvalidArgumentError(f"{node} cannot take its inputs or attributes ({type(error).__name__}: {error})")


@contextlib.contextmanager
def annotate_errors(node: object) -> Iterator[None]:
    try:
        yield
    except (GLBackendError, *UNEXPECTED_ERRORS) as error:
        raise add_node_context(node, error) from error
