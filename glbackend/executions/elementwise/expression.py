"""An elementwise expression over indexed inputs, as a DAG of terms. Its dtypes follow from those of its inputs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from glbackend.core.spec import INT64, DType, validate_dtype
from glbackend.core.symbolic.values import SymbolicInt, force_value


@dataclass(frozen=True, eq=False)
class SymbolicSize:
    """Makes a symbolic integer hashable, by identity."""

    size: int


class Literal(NamedTuple):
    """A constant with one element, kept as bytes so that −0 and NaN compare as themselves."""

    dtype: DType
    data: bytes
    rank: int
    weak: bool  # a Python scalar, which takes the dtype of the other operands
    symbol: SymbolicSize | None = None  # replaces `data`

    @property
    def array(self) -> NDArray[Any]:
        if self.symbol:
            return np.asarray(self.symbol.size)
        return np.frombuffer(self.data, self.dtype).reshape((1,) * self.rank)


class Term(NamedTuple):
    op: str  # "input", "literal", "cast", "cast_like", or a key of FUNCTIONS
    arguments: tuple[int, ...] = ()  # indices of earlier terms
    value: Any = None  # an input's index, a Literal, or a cast's dtype
    is_node_output: bool = False  # a tensor before fusion, so a float16 value is rounded here and can overflow


@dataclass(frozen=True)
class Expression:
    """The last term is the result. Python's arithmetic and ordering operators build larger expressions."""

    terms: tuple[Term, ...]

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self.terms)  # cached, since every eager call hashes its expression

    def substitute(self, inputs: Sequence[Expression]) -> Expression:
        """Return this expression with input i replaced by `inputs[i]`."""
        term_indices: dict[Term, int] = {}
        result = _intern_terms(self, term_indices, [_intern_terms(expression, term_indices) for expression in inputs])
        return _remove_dead_terms(list(term_indices), result)

    def __add__(self, other: Operand) -> Expression:
        return make_call("add", self, other)

    def __radd__(self, other: Operand) -> Expression:
        return make_call("add", other, self)

    def __sub__(self, other: Operand) -> Expression:
        return make_call("subtract", self, other)

    def __rsub__(self, other: Operand) -> Expression:
        return make_call("subtract", other, self)

    def __mul__(self, other: Operand) -> Expression:
        return make_call("multiply", self, other)

    def __rmul__(self, other: Operand) -> Expression:
        return make_call("multiply", other, self)

    def __truediv__(self, other: Operand) -> Expression:
        return make_call("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expression:
        return make_call("divide", other, self)

    def __neg__(self) -> Expression:
        return make_call("neg", self)

    def __lt__(self, other: Operand) -> Expression:
        return make_call("less", self, other)

    def __le__(self, other: Operand) -> Expression:
        return make_call("less_equal", self, other)

    def __gt__(self, other: Operand) -> Expression:
        return make_call("less", other, self)

    def __ge__(self, other: Operand) -> Expression:
        return make_call("less_equal", other, self)


Operand = Expression | float | int


def make_inputs(count: int) -> list[Expression]:
    return [Expression((Term("input", value=index),)) for index in range(count)]


def make_literal(value: float | NDArray[Any] | np.generic) -> Expression:
    if isinstance(value, SymbolicInt):
        return Expression((Term("literal", value=Literal(INT64, b"", 0, True, SymbolicSize(value))),))
    value = force_value(value)  # a float that depends on sizes must stay a Python scalar, which is weak
    array = np.asarray(value)
    weak = type(value) in (bool, int, float)
    return Expression((Term("literal", value=Literal(validate_dtype(array.dtype), array.tobytes(), array.ndim, weak)),))


def make_call(name: str, *operands: Operand, value: Any = None) -> Expression:
    """Return the function `name` applied to `operands`."""
    term_indices: dict[Term, int] = {}
    arguments = tuple(
        _intern_terms(x if isinstance(x, Expression) else make_literal(x), term_indices) for x in operands
    )
    return Expression((*term_indices, Term(name, arguments, value)))


def make_cast(x: Operand, dtype: DTypeLike) -> Expression:
    return make_call("cast", x, value=validate_dtype(dtype))


def make_cast_like(x: Operand, like: Expression) -> Expression:
    return make_call("cast_like", x, like)


def mark_node_output(expression: Expression) -> Expression:
    """Return `expression` with its result marked as the output of a node that is being fused into its consumer."""
    *terms, result = expression.terms
    return Expression((*terms, result._replace(is_node_output=True)))


def _intern_terms(
    expression: Expression, term_indices: dict[Term, int], replacements: Sequence[int] | None = None
) -> int:
    """Add an expression's terms to `term_indices`, sharing equal ones, and return the index of its result."""
    indices: list[int] = []
    for term in expression.terms:
        if term.op == "input" and replacements is not None:
            index = replacements[term.value]
            if term.is_node_output:
                index = term_indices.setdefault(
                    list(term_indices)[index]._replace(is_node_output=True), len(term_indices)
                )
            indices.append(index)
        else:
            remapped = Term(term.op, tuple(indices[i] for i in term.arguments), term.value, term.is_node_output)
            indices.append(term_indices.setdefault(remapped, len(term_indices)))
    return indices[-1]


def _remove_dead_terms(terms: list[Term], result: int) -> Expression:
    live_indices = {result}
    for index in range(result, -1, -1):
        if index in live_indices:
            live_indices.update(terms[index].arguments)
    new_indices = {old: new for new, old in enumerate(sorted(live_indices))}
    return Expression(
        tuple(terms[old]._replace(arguments=tuple(new_indices[i] for i in terms[old].arguments)) for old in new_indices)
    )
