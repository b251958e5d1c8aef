"""Replaces PyTorch's decomposition of atan2 with the function that was exported.

Both exporters write `where(x < 0, where(y > 0, t + pi, t - pi), t)` with `t = atan(y / x)`. That is NaN at the origin
and -pi at y = +0, x < 0. Vocoders compute the phase of STFT bins with it, and the DC bin has such values.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.compiler.predicates import get_host_array
from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.executions.elementwise.expression import make_call, make_inputs, make_literal
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ir.pattern import AnyOf, Match, Op
from glbackend.ir.rewriter import RewriteRule
from glbackend.ops.elementwise.elementwise import ELEMENTWISE

_Shared = partial(Op, shared=True)  # only the last Where is replaced, so other consumers keep their values
_EXPECTED_CONSTANTS = {"x_threshold": 0.0, "y_threshold": 0.0, "addend": math.pi, "subtrahend": math.pi}


@register_rule(Stage.BEFORE_DECOMPOSITION)
class RecognizeAtan2(RewriteRule):
    pattern = Op(
        "Where",
        AnyOf(_Shared("Less", "x", "x_threshold"), _Shared("Greater", "x_threshold", "x")),
        _Shared(
            "Where",
            AnyOf(_Shared("Greater", "y", "y_threshold"), _Shared("Less", "y_threshold", "y")),
            _Shared("Add", "arctangent", "addend", commutative=True),
            _Shared("Sub", "arctangent", "subtrahend"),
        ),
        _Shared("Atan", _Shared("Div", "y", "x"), name="arctangent"),
    )

    def check(self, match: Match) -> str | None:
        for name, expected in _EXPECTED_CONSTANTS.items():
            scalar = _resolve_scalar(match[name])
            if scalar is None or not _equals_rounded(scalar, expected):
                return f"{name} is not the constant {expected}"
        return None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        scalars = [_resolve_scalar(match[name]) for name in _EXPECTED_CONSTANTS]
        y, x = make_inputs(2)
        if rank := max(scalar.ndim for scalar in scalars if scalar is not None):  # the constants broadcast the result
            y = y * make_literal(np.ones((1,) * rank, np.float16))
        return builder.emit(ELEMENTWISE, match["y"], match["x"], expression=make_call("atan2", y, x))


def _resolve_scalar(value: Value | None) -> NDArray[Any] | None:
    """Return a one-element constant, through a CastLike and any Identity and Cast nodes before it."""
    dtypes = []
    if value and (cast_like := value.get_producer("CastLike")):
        # Its target dtype may be unknown before decomposition, so the constant must be valid for the widest one.
        value, dtypes = cast_like.get_input(0), [np.float64]
    while value and (node := value.producer) and node.op in ("Identity", "Cast"):
        value = node.get_input(0)
        dtypes += [node.attributes["to"]] if "to" in node.attributes else []
    scalar = get_host_array(value)
    if scalar is None or scalar.size != 1:
        return None
    with np.errstate(all="ignore"):
        for dtype in reversed(dtypes):
            scalar = scalar.astype(dtype)
    return scalar


def _equals_rounded(scalar: NDArray[Any], expected: float) -> bool:
    """Whether `scalar` is `expected` in its dtype. The TorchScript exporter rounds to float32 first."""
    if scalar.dtype.kind != "f":
        return bool(scalar.item() == expected)
    return scalar.item() in (scalar.dtype.type(expected).item(), scalar.dtype.type(np.float32(expected)).item())
