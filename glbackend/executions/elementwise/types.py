"""Infers the dtypes of an expression's terms from those of its inputs."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glbackend.core.spec import BOOL, FLOAT32, INT64, DType
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import Expression, Term
from glbackend.executions.elementwise.functions import FUNCTIONS

_KIND_ORDER = {"b": 0, "u": 1, "i": 1, "f": 2}


class TermTypes(NamedTuple):
    result: DType
    arguments: tuple[DType, ...] = ()  # the dtype that each argument is converted to
    weak: bool = False  # see Literal


@functools.lru_cache(maxsize=4096)
def resolve_types(expression: Expression, dtypes: tuple[DType, ...]) -> tuple[TermTypes, ...]:
    """Return the dtypes of each term, for inputs of `dtypes`."""
    term_types: list[TermTypes] = []
    for term in expression.terms:
        arguments = [term_types[index] for index in term.arguments]
        if term.op == "input":
            term_types.append(TermTypes(dtypes[term.value]))
        elif term.op == "literal":
            term_types.append(TermTypes(term.value.dtype, weak=term.value.weak))
        elif term.op in ("cast", "cast_like"):
            dtype = term.value if term.op == "cast" else arguments[1].result
            term_types.append(TermTypes(dtype, (dtype,)))
        else:
            conditions = (BOOL,) if term.op == "where" else ()
            values = arguments[len(conditions) :]
            function, dtype = FUNCTIONS[term.op], _promote_dtypes(values)
            if term.op == "true_divide" and dtype.kind != "f":
                dtype = FLOAT32
            if dtype.kind in "iu" and (integer := _find_out_of_range_integer(expression, term, dtype)) is not None:
                if not function.is_predicate or dtype.itemsize == 8:
                    raise InvalidArgumentError(f"{integer} is out of range for {dtype}")
                dtype = INT64
            if dtype.kind not in function.kinds:
                raise InvalidArgumentError(f"{term.op} does not take {dtype}")
            term_types.append(TermTypes(BOOL if function.is_predicate else dtype, conditions + (dtype,) * len(values)))
    return tuple(term_types)


def infer_result_dtype(expression: Expression, dtypes: Sequence[DType | None]) -> DType | None:
    """Return the result's dtype, or None if it depends on an input whose dtype is None."""
    known_dtypes = tuple([dtype for dtype in dtypes if dtype is not None])
    if len(known_dtypes) == len(dtypes):
        return resolve_types(expression, known_dtypes)[-1].result
    term = expression.terms[-1]
    while term.op == "cast_like":
        term = expression.terms[term.arguments[1]]
    if term.op == "input":
        return dtypes[int(term.value)]
    if term.op == "cast":
        target: DType = term.value
        return target
    return BOOL if term.op in FUNCTIONS and FUNCTIONS[term.op].is_predicate else None


def _find_out_of_range_integer(expression: Expression, term: Term, dtype: DType) -> int | None:
    """Return a Python integer among the arguments of `term` that `dtype` cannot represent, if any."""
    literals = (expression.terms[index].value for index in term.arguments if expression.terms[index].op == "literal")
    integers = (x.symbol.size if x.symbol else x.array.item() for x in literals if x.weak)
    return next((integer for integer in integers if not np.iinfo(dtype).min <= integer <= np.iinfo(dtype).max), None)


def _promote_dtypes(values: Sequence[TermTypes]) -> DType:
    """Apply NumPy's promotion, except that a Python float makes integers float32, not float64."""
    strong_dtypes = [value.result for value in values if not value.weak]
    weak = max((value.result for value in values if value.weak), key=lambda t: _KIND_ORDER[t.kind], default=BOOL)
    if strong_dtypes and _KIND_ORDER[(dtype := np.result_type(*strong_dtypes)).kind] >= _KIND_ORDER[weak.kind]:
        return dtype
    return FLOAT32 if weak.kind == "f" else weak
