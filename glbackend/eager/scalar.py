"""Python numbers that are inputs of a compiled function."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from glbackend.core.spec import FLOAT32, DType
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError

Number = bool | int | float
ScalarExpression = Callable[[Sequence[Number]], Number]  # of the values of a call's `Scalar` arguments


def _make_method(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        return _apply_operator(function, operands[::-1] if reflected else operands)

    return method


def _make_methods(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _make_method(function), _make_method(function, reflected=True)


class Scalar:
    """A Python number that a compiled function takes as an input, so that a new value needs no new trace.

    Like a Python number, it takes the dtype of the tensor that it is combined with. Arithmetic and comparisons among
    `Scalar`s and numbers run on the host in each call.

    Args:
        value: A Python or NumPy bool, integer or float.

    Raises:
        InvalidArgumentError: `value` has another type.
    """

    __slots__ = ("_value",)
    __array_ufunc__ = None  # NumPy defers to the reflected operators
    __hash__ = object.__hash__

    def __init__(self, value: Number | np.number[Any] | np.bool_) -> None:
        number = value.item() if isinstance(value, np.generic) else value
        if type(number) not in (bool, int, float):
            raise InvalidArgumentError(f"value must be a bool, an int or a float, not {type(value).__name__}")
        self._value: Number = number

    @property
    def value(self) -> Number:
        """The Python number. Reading it inside a compiled function raises `InvalidArgumentError`."""
        return self._value

    @property
    def number_type(self) -> type[Number]:
        """The Python type of the value: `bool`, `int` or `float`."""
        return type(self._value)

    @property
    def default_dtype(self) -> DType:
        """The dtype where no tensor determines one."""
        return FLOAT32 if self.number_type is float else np.dtype(self.number_type)

    def evaluate(self, arguments: Sequence[Number]) -> Number:
        """Return the value in a call whose `Scalar` arguments have the values `arguments`."""
        return self._value

    __neg__, __abs__ = _make_method(operator.neg), _make_method(operator.abs)
    __add__, __radd__ = _make_methods(operator.add)
    __sub__, __rsub__ = _make_methods(operator.sub)
    __mul__, __rmul__ = _make_methods(operator.mul)
    __truediv__, __rtruediv__ = _make_methods(operator.truediv)
    __floordiv__, __rfloordiv__ = _make_methods(operator.floordiv)
    __mod__, __rmod__ = _make_methods(operator.mod)
    __pow__, __rpow__ = _make_methods(operator.pow)
    __lt__, __gt__ = _make_methods(operator.lt)
    __le__, __ge__ = _make_methods(operator.le)
    __eq__, __ne__ = _make_method(operator.eq), _make_method(operator.ne)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        return f"Scalar({self._value!r})"


class TracedScalar(Scalar):
    """A `Scalar` argument during tracing, or arithmetic on such arguments. The host evaluates it in each call.

    `add_constant` turns an array into a traced tensor, and identifies the trace.
    """

    __slots__ = ("_expression", "add_constant")

    def __init__(self, sample: Number, expression: ScalarExpression, add_constant: Callable[[Any], Tensor]) -> None:
        super().__init__(sample)
        self._expression, self.add_constant = expression, add_constant

    @property
    def value(self) -> NoReturn:
        raise InvalidArgumentError(
            "a Scalar has no value inside a compiled function; pass a Python number to trace once for each value"
        )

    def evaluate(self, arguments: Sequence[Number]) -> Number:
        value = self._expression(arguments)
        if type(value) is not self.number_type:
            raise InvalidArgumentError(f"Scalar arithmetic gave {value!r}, but was traced as {self.number_type}")
        return value

    def __repr__(self) -> str:
        return f"<traced Scalar of type {self.number_type.__name__}>"


def _apply_operator(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    traced = next((x for x in operands if isinstance(x, TracedScalar)), None)
    if any(isinstance(x, np.ndarray) for x in operands):
        if traced is None:
            return function(*[x.value if isinstance(x, Scalar) else x for x in operands])
        return function(*[x if isinstance(x, Scalar) else traced.add_constant(x) for x in operands])
    if not all(isinstance(x, Scalar | Number | np.number | np.bool_) for x in operands):
        return NotImplemented
    scalars = [x if isinstance(x, Scalar) else Scalar(x) for x in operands]
    sample = function(*[x._value for x in scalars])
    if traced is None:
        return Scalar(sample)
    return TracedScalar(sample, lambda values: function(*[x.evaluate(values) for x in scalars]), traced.add_constant)
