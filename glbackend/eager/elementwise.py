"""Defines the elementwise functions of `functional`, with their names and docstrings."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

from glbackend.core.tensor import Tensor
from glbackend.eager.apply import Operand, apply_expression
from glbackend.executions.elementwise.expression import Expression, make_call

_UNARY_DOCSTRING = """Compute elementwise {}.

Args:
    x: The input.

Returns:
    A new tensor with the shape of `x`.
"""
_BINARY_DOCSTRING = """Compute elementwise {}.

Args:
    a: The first operand.
    b: The second operand.

Returns:
    A new tensor with the broadcast shape of `a` and `b`.
"""


class UnaryFunction(Protocol):
    def __call__(self, x: Operand) -> Tensor: ...


class BinaryFunction(Protocol):
    def __call__(self, a: Operand, b: Operand) -> Tensor: ...


def define_unary(name: str, meaning: str, build: Callable[..., Expression] | None = None) -> UnaryFunction:
    """Return a function that applies `build`, or by default the elementwise table's function `name`."""
    build = build or functools.partial(make_call, name)

    def function(x: Operand) -> Tensor:
        return apply_expression(build, x)

    _set_metadata(function, name, _UNARY_DOCSTRING.format(meaning))
    return function


def define_binary(name: str, meaning: str, build: Callable[..., Expression] | None = None) -> BinaryFunction:
    """Like `define_unary`, for two operands."""
    build = build or functools.partial(make_call, name)

    def function(a: Operand, b: Operand) -> Tensor:
        return apply_expression(build, a, b)

    _set_metadata(function, name, _BINARY_DOCSTRING.format(meaning))
    return function


def _set_metadata(function: Any, name: str, docstring: str) -> None:
    function.__module__, function.__doc__ = "glbackend.functional", docstring
    function.__name__ = function.__qualname__ = name
