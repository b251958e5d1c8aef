"""The associative operations of reductions and scans, as expressions."""

import math

import numpy as np

from glbackend.core.spec import DType
from glbackend.executions.elementwise.expression import Expression, make_call, make_cast_like, make_inputs, make_literal

_A, _B = make_inputs(2)


def get_accumulator_dtype(dtype: DType) -> DType:
    """Return the dtype in which values of `dtype` are combined, which has at least 32 bits."""
    return np.dtype(f"{dtype.kind.replace('b', 'u')}{max(4, dtype.itemsize)}")


def is_finite(x: Expression) -> Expression:
    return make_call("abs", x) < math.inf


def _make_log_add_exp(a: Expression, b: Expression) -> Expression:
    high, low = make_call("maximum", a, b), make_call("minimum", a, b)
    return make_call("where", is_finite(high), high + make_call("log1p", make_call("exp", low - high)), high)


_COMBINE_EXPRESSIONS = {
    "sum": _A + _B,
    "prod": _A * _B,
    "max": make_call("maximum", _A, _B),
    "min": make_call("minimum", _A, _B),
    "logsumexp": _make_log_add_exp(_A, _B),
}


def make_combine_expressions(op: str, dtype: DType) -> dict[str, Expression]:
    """Return the expressions `combine(a, b)` and `identity`, the identity element of `op` in `dtype`."""
    identity = make_literal(dtype.type(_get_identity(op, dtype)))
    return {"combine": _COMBINE_EXPRESSIONS[op], "identity": make_cast_like(identity, _A)}


def make_comparison(op: str) -> Expression:
    """Return a > b if `op` is "max", and a < b if it is "min". It also holds where only a is NaN."""
    is_more_extreme = _A > _B if op == "max" else _A < _B
    return make_call("bitwise_or", is_more_extreme, make_call("isnan", _A) > make_call("isnan", _B))


def _get_identity(op: str, dtype: DType) -> float:
    if op in ("sum", "prod") or dtype.kind == "b":
        return int(op in ("prod", "min"))
    if dtype.kind == "f":
        return math.inf if op == "min" else -math.inf
    return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
