"""Symbolic values: each has its value in the run that is being recorded, and a formula for other runs.

Code that is written for integers runs on them unchanged. Arithmetic extends the formula, and a comparison adds a guard.
A conversion to a number or a string adds an equality guard. They are neither `int` instances nor hashable, since C code
and hash lookups could then depend on a value without a guard. Annotations call them `int`.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from glbackend.core.symbolic.polynomial import (
    UNBOUNDED,
    AffineForm,
    Bounds,
    Polynomial,
    add_polynomials,
    divide_exactly,
    multiply_polynomials,
    split_affine,
)
from glbackend.core.symbolic.table import Atom, SymbolTable

_MAX_SMALL_RANGE = 8  # converting a value with so few possibilities still leaves few variants
_MAX_PRODUCT_TERMS = 16
_MAX_CACHED_RESULTS = 64


class SymbolicHashError(TypeError):
    """A symbolic value was used as a key."""


class Symbolic:
    """The base class of symbolic values."""

    __slots__ = ("table", "value")
    __array_ufunc__ = None  # NumPy's scalars then defer to the reflected operators

    table: SymbolTable
    value: Any

    def specialize(self) -> Any:
        """Return the value, after adding the guard that it never differs."""
        raise NotImplementedError

    def force_value(self) -> Any:
        """Like `specialize`, where the value may differ for every size."""
        self.table.forced_origins.append(self.table.origin)
        return self.specialize()

    def __hash__(self) -> NoReturn:
        raise SymbolicHashError("a symbolic value is not hashable")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.force_value(), dtype)

    def __float__(self) -> float:
        return float(self.force_value())

    def __format__(self, format_spec: str) -> str:
        return format(self.force_value(), format_spec)

    def __repr__(self) -> str:
        return repr(self.force_value())


class SymbolicObject(Symbolic):
    """A result of `apply_function` that is not an integer. It can be a shader parameter, or be indexed."""

    __slots__ = ("atom",)

    def __init__(self, table: SymbolTable, value: Any, atom: int) -> None:
        self.table, self.value, self.atom = table, value, atom

    def specialize(self) -> Any:
        self.table.guard_value(self.atom, self.value)
        return self.value

    def __getitem__(self, index: int) -> Any:
        return make_atom(self.table, self.value[index], "{}[{}]", (self, index))

    def __bool__(self) -> bool:
        return bool(self.force_value())

    def __eq__(self, other: object) -> bool:
        return bool(self.force_value() == other)

    __hash__ = Symbolic.__hash__


def _define_comparison(compare: Callable[[Any, Any], Any], sign: int, offset: int) -> Callable[[SymbolicInt, Any], Any]:
    """Return the method for `compare`, which holds where sign · (a − b) + offset ≥ 0."""

    def method(self: SymbolicInt, other: Any) -> Any:
        if type(other) is not int:
            if type(other) is SymbolicInt:
                return compare(self - other, 0)
            if not isinstance(other, int | float | np.integer):
                return compare(self.force_value(), other) if isinstance(other, _NUMERIC_TYPES) else NotImplemented
            if not math.isfinite(other):
                return compare(0, other)
            other = math.floor(other) if (sign > 0) == bool(offset) else math.ceil(other)
        scale, base, constant = self.affine_form
        result = compare(self.value, other)
        self.table.guard_sign(sign * scale, base, sign * (constant - other) + offset, result)
        return result

    return method


def _define_operator(
    function: Callable[[Any, Any], Any], integer_function: Callable[[SymbolTable, Any, Any], Any] | None = None
) -> tuple[Any, Any]:
    """Return the method for the binary operator `function`, and its reflected method."""

    def compute(table: SymbolTable, a: Any, b: Any, other: Any) -> Any:
        if integer_function and isinstance(other, INTEGER_TYPES):
            return integer_function(table, *[x if type(x) is SymbolicInt else int(x) for x in (a, b)])
        if isinstance(other, (*INTEGER_TYPES, float)):
            return apply_function(function, a, b)
        return function(force_value(a), force_value(b)) if isinstance(other, _NUMERIC_TYPES) else NotImplemented

    def method(self: SymbolicInt, other: Any) -> Any:
        if integer_function and (type(other) is int or type(other) is SymbolicInt):
            return integer_function(self.table, self, other)
        return compute(self.table, self, other, other)

    def reflected_method(self: SymbolicInt, other: Any) -> Any:
        if integer_function and type(other) is int:
            return integer_function(self.table, other, self)
        return compute(self.table, other, self, other)

    return method, reflected_method


def _get_terms(x: Any) -> Polynomial:
    return x.terms if type(x) is SymbolicInt else {(): x} if x else {}


def _make_integer(table: SymbolTable, value: int, terms: Polynomial) -> Any:
    return SymbolicInt(table, value, terms) if len(terms) > (() in terms) else value


def _add_integers(table: SymbolTable, a: Any, b: Any) -> Any:
    if type(a) is int:
        a, b = b, a
    if type(b) is int:
        return SymbolicInt(table, a.value + b, add_polynomials(a.terms, {(): b})) if b else a
    return _make_integer(table, a.value + b.value, add_polynomials(a.terms, b.terms))


def _subtract_integers(table: SymbolTable, a: Any, b: Any) -> Any:
    return _add_integers(table, a, -b)


def _multiply_integers(table: SymbolTable, a: Any, b: Any) -> Any:
    if type(a) is int:
        a, b = b, a
    if type(b) is int:
        return b and (a if b == 1 else SymbolicInt(table, a.value * b, {m: c * b for m, c in a.terms.items()}))
    if len(a.terms) * len(b.terms) > _MAX_PRODUCT_TERMS:
        return make_atom(table, a.value * b.value, "{} * {}", (a, b))
    return SymbolicInt(table, a.value * b.value, multiply_polynomials(a.terms, b.terms))


def _floor_divide(table: SymbolTable, a: Any, b: Any) -> Any:
    key = make_formula_key(a), make_formula_key(b)
    if key not in table.quotients:
        table.quotients[key] = _simplify_quotient(table, a, b)
    return table.quotients[key]


def _simplify_quotient(table: SymbolTable, a: Any, b: Any) -> Any:
    if b <= 0:
        return _floor_divide(table, -a, -b) if b else get_value(a) // 0
    value, terms = get_value(a) // get_value(b), _get_terms(a)
    if (quotient := divide_exactly(terms, _get_terms(b))) is not None:
        return _make_integer(table, value, quotient)
    if type(b) is SymbolicInt:
        if a < 0:  # as in a division that rounds up
            return -((b - 1 - a) // b)
        (low, high), (divisor_low, divisor_high) = get_bounds(a), get_bounds(b)
        bounds = _divide_bound(max(low, 0), divisor_high), _divide_bound(high, max(divisor_low, 1))
        return make_atom(table, value, "{} // {}", (a, b), bounds)
    offset, coefficients = terms.get((), 0), [c for monomial, c in terms.items() if monomial]
    if max(coefficients) < 0:
        return -((b - 1 - a) // b)
    # Equal quotients get one atom: without a common factor, and with a constant term below the divisor.
    if (factor := math.gcd(b, *coefficients)) > 1:
        return ((a - offset) // factor + offset // factor) // (b // factor)
    whole = offset // b
    rest = a - whole * b
    low, high = get_bounds(rest)
    return (
        make_atom(table, value - whole, "{} // {}", (rest, b), (_divide_bound(low, b), _divide_bound(high, b))) + whole
    )


def _divide_bound(dividend: float, divisor: float) -> float:
    return dividend if abs(dividend) == math.inf else 0 if divisor == math.inf else dividend // divisor


def _take_remainder(table: SymbolTable, a: Any, b: Any) -> Any:
    if b <= 0:
        return a - a // b * b
    value, terms = get_value(a) % get_value(b), _get_terms(a)
    if type(b) is SymbolicInt:
        if divide_exactly(terms, b.terms) is not None:
            return 0
    elif not any(monomial and c % b for monomial, c in terms.items()):
        return value
    return make_atom(table, value, "{} % {}", (a, b), (0, get_bounds(b)[1] - 1))


def _shift_left(table: SymbolTable, a: Any, b: Any) -> Any:
    if type(b) is int:
        return a * (1 << b)
    low, high = get_bounds(b)
    bounds = 1 << int(max(0, low)), 1 << int(high) if high < 64 else math.inf
    return a * make_atom(table, 1 << b.value, "1 << {}", (b,), bounds)


def _shift_right(table: SymbolTable, a: Any, b: Any) -> Any:
    return a // (1 << b)


class SymbolicInt(Symbolic):
    """An integer that is a polynomial of atoms."""

    __slots__ = ("_affine_form", "terms")

    def __init__(self, table: SymbolTable, value: int, terms: Polynomial) -> None:
        self.table, self.value, self.terms = table, value, terms
        self._affine_form: AffineForm | None = None

    @property
    def affine_form(self) -> AffineForm:
        if self._affine_form is None:
            self._affine_form = split_affine(self.terms)
        return self._affine_form

    @property
    def atom(self) -> int | None:
        """The index of the atom that this integer is, if it is one."""
        (monomial, coefficient), *other_terms = self.terms.items()
        return monomial[0] if not other_terms and coefficient == len(monomial) == 1 else None

    __add__, __radd__ = _define_operator(operator.add, _add_integers)
    __sub__, __rsub__ = _define_operator(operator.sub, _subtract_integers)
    __mul__, __rmul__ = _define_operator(operator.mul, _multiply_integers)
    __floordiv__, __rfloordiv__ = _define_operator(operator.floordiv, _floor_divide)
    __mod__, __rmod__ = _define_operator(operator.mod, _take_remainder)
    __lshift__, __rlshift__ = _define_operator(operator.lshift, _shift_left)
    __rshift__, __rrshift__ = _define_operator(operator.rshift, _shift_right)
    __truediv__, __rtruediv__ = _define_operator(operator.truediv)
    __pow__, __rpow__ = _define_operator(operator.pow)
    __and__, __rand__ = _define_operator(operator.and_)
    __or__, __ror__ = _define_operator(operator.or_)
    __ge__, __gt__ = _define_comparison(operator.ge, 1, 0), _define_comparison(operator.gt, 1, -1)
    __le__, __lt__ = _define_comparison(operator.le, -1, 0), _define_comparison(operator.lt, -1, -1)

    def __eq__(self, other: Any) -> Any:
        if type(other) is int:
            scale, base, constant = self.affine_form
            self.table.guard_zero(scale, base, constant - other, self.value == other)
            return self.value == other
        if not isinstance(other, INTEGER_TYPES):
            return self.force_value() == other if isinstance(other, _NUMERIC_TYPES) else NotImplemented
        return self.terms == _get_terms(other) or not self - other

    def __ne__(self, other: Any) -> Any:
        is_equal = self.__eq__(other)
        return not is_equal if type(is_equal) is bool else is_equal if is_equal is NotImplemented else ~is_equal

    __hash__ = Symbolic.__hash__

    def __bool__(self) -> bool:
        self.table.guard_zero(*self.affine_form, not self.value)
        return bool(self.value)

    def __neg__(self) -> SymbolicInt:
        return SymbolicInt(self.table, -self.value, {monomial: -c for monomial, c in self.terms.items()})

    def __abs__(self) -> SymbolicInt:
        return self if self >= 0 else -self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __index__(self) -> int:
        return self.force_value()

    def bit_length(self) -> Any:
        low, high = get_bounds(self)
        bounds = int(max(0, low)).bit_length(), int(high).bit_length() if low >= 0 and high < math.inf else math.inf
        return make_atom(self.table, self.value.bit_length(), "{}.bit_length()", (self,), bounds)

    def specialize(self) -> int:
        bool(self - self.value)
        value: int = self.value
        return value

    def force_value(self) -> int:
        low, high = get_bounds(self)
        if high - low >= _MAX_SMALL_RANGE:
            self.table.forced_origins.append(self.table.origin)
        return self.specialize()


INTEGER_TYPES = (int, SymbolicInt, np.integer)
_NUMERIC_TYPES = (float, np.generic, np.ndarray, SymbolicObject)


def add_argument(table: SymbolTable, value: int) -> Any:
    """Return the symbol for the next argument of the generated function. Add all before any other atom."""
    table.argument_count += 1
    return make_atom(table, value, f"v{len(table.atoms)}", ())


def make_atom(
    table: SymbolTable, value: Any, template: str, operands: tuple[Any, ...], bounds: Bounds = UNBOUNDED
) -> Any:
    """Return the symbolic result of the Python expression `template`, which is `value` in this run."""
    index = table.add_atom(Atom(template, operands), (template, *map(make_formula_key, operands)), bounds)
    return SymbolicInt(table, value, {(index,): 1}) if type(value) is int else SymbolicObject(table, value, index)


def make_formula_key(x: Any) -> Hashable:
    """Return a key that is equal for values with the same formula. The caller keeps `x` alive while it is used."""
    if type(x) is int:
        return x
    if type(x) is SymbolicInt:
        return x.affine_form
    if type(x) is SymbolicObject:
        return SymbolicObject, x.atom
    if isinstance(x, tuple):
        return type(x), *map(make_formula_key, x)
    return object, id(x)


def apply_function(function: Callable[..., Any], *arguments: Any, minimum: float = -math.inf) -> Any:
    """Return `function(*arguments)`. If an argument is symbolic, so is the result, and each new size calls it again.

    `function` must be pure. Arguments may be nested in tuples. An integer result is at least `minimum`.
    """
    if (table := find_table(arguments)) is None:
        return function(*arguments)
    template = "{}(" + ", ".join(["{}"] * len(arguments)) + ")"
    return make_atom(table, function(*get_value(arguments)), template, (function, *arguments), (minimum, math.inf))


def apply_cached_function(function: Callable[..., Any], *arguments: Any) -> Any:
    """Like `apply_function`, for a slow function. A generated function looks up its results by the symbols' values."""
    symbols: list[Any] = []
    _map_symbols(arguments, symbols.append)
    if not symbols:
        return function(*arguments)

    @functools.lru_cache(_MAX_CACHED_RESULTS)
    @functools.wraps(function, assigned=["__name__"], updated=[])
    def call_function(*values: int) -> Any:
        remaining = iter(values)
        return function(*_map_symbols(arguments, lambda _: next(remaining)))

    return apply_function(call_function, *symbols)


def find_table(x: Any) -> SymbolTable | None:
    """Return the table of the first symbolic value in `x`, which may be nested in tuples; None if there is none."""
    if isinstance(x, tuple):
        for item in x:
            if type(item) is not int and (table := find_table(item)):
                return table
    return x.table if isinstance(x, Symbolic) else None


def _map_symbols(x: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(x, tuple):
        return tuple.__new__(type(x), [_map_symbols(item, function) for item in x])
    return function(x) if isinstance(x, Symbolic) else x


def get_value(x: Any) -> Any:
    """Return the value in this run, without a guard. Nothing that reaches a plan may depend on it."""
    if type(x) is int:
        return x
    return x.value if isinstance(x, Symbolic) else _map_symbols(x, get_value)


def get_bounds(x: Any) -> Bounds:
    return x.table.get_bounds(*x.affine_form) if type(x) is SymbolicInt else (x, x)


def specialize[T](x: T) -> T:
    """Return `x` without symbols, for a value that has few possibilities over all sizes, such as a tile."""
    result: T = _map_symbols(x, operator.methodcaller("specialize"))
    return result


def decide[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Return `function(*arguments)`, which has few possible results, under the guard that it gives the same one."""
    result: Result = specialize(apply_cached_function(function, *arguments))
    return result


def force_value[T](x: T) -> T:
    """Return `x` without symbols. Each of its values is then planned separately."""
    result: T = _map_symbols(x, operator.methodcaller("force_value"))
    return result


def cache_concrete_calls[**Parameters, Result](
    max_size: int,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Like `functools.lru_cache`, except that a call with symbolic arguments runs the function."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        cached: Any = functools.lru_cache(max_size)(function)

        @functools.wraps(function)
        def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            try:
                result: Result = cached(*arguments, **keywords)
                return result
            except SymbolicHashError:
                pass
            return function(*arguments, **keywords)

        return call

    return decorate
