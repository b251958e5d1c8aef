"""Evaluates an expression on the host, for constants and shape arithmetic."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import FLOAT16, FLOAT32, DType
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.elementwise.functions import FUNCTIONS
from glbackend.executions.elementwise.types import resolve_types


def evaluate_expression(expression: Expression, arrays: Sequence[NDArray[Any]]) -> NDArray[Any] | None:
    """Return `expression` of `arrays`, or None if one of its functions exists only in GLSL."""
    values: list[NDArray[Any]] = []
    term_types = resolve_types(expression, tuple(x.dtype for x in arrays))

    def get_operand(index: int, dtype: DType) -> NDArray[Any]:
        has_dtype = term_types[index].result == dtype and expression.terms[index].op != "literal"
        return (values[index] if has_dtype else values[index].astype(dtype)).astype(
            _get_compute_dtype(dtype), copy=False
        )

    with np.errstate(all="ignore"):
        for term, types in zip(expression.terms, term_types, strict=True):
            arguments = list(map(get_operand, term.arguments, types.arguments))
            if term.op == "input":
                values.append(arrays[term.value])
            elif term.op == "literal":
                values.append(term.value.array)
            elif term.op not in FUNCTIONS:
                values.append(arguments[0])
            elif (host_function := FUNCTIONS[term.op].host_function) is not None:
                values.append(np.asarray(host_function(*arguments), _get_compute_dtype(types.result)))
            else:
                return None
            if term.is_node_output:
                values[-1] = values[-1].astype(types.result, copy=False)
        return values[-1].astype(term_types[-1].result, copy=False)


def _get_compute_dtype(dtype: DType) -> DType:
    """As in shaders, float16 is computed in float32 and rounded at casts and node outputs."""
    return FLOAT32 if dtype == FLOAT16 else dtype
