"""The table of elementwise functions. Function `name` is `op_<name>` under glsl/elementwise/."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Function(NamedTuple):
    kinds: str  # the NumPy dtype kinds that it accepts
    host_function: Callable[..., Any] | None = None  # the NumPy equivalent, for constants and shape arithmetic
    is_predicate: bool = False  # its result is bool


def _divide_on_host(a: NDArray[Any], b: NDArray[Any]) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power_on_host(base: NDArray[Any], exponent: NDArray[Any]) -> Any:
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    is_negative = exponent < 0
    return np.where(is_negative & (np.abs(base) != 1), 0, np.power(base, np.where(is_negative, exponent & 1, exponent)))


_TRANSCENDENTAL = (
    "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh",
    "asinh", "acosh", "atanh", "erf", "sigmoid", "silu", "hardswish", "gelu", "gelu_tanh", "softplus", "mish",
)  # fmt: skip

UNARY_FUNCTIONS = {
    "abs": Function("fiu", np.abs),
    "neg": Function("fiu", np.negative),
    "sign": Function("fiu", np.sign),
    "square": Function("fiu", np.square),
    "ceil": Function("fiu", lambda x: np.ceil(x) if x.dtype.kind == "f" else x),
    "floor": Function("fiu", lambda x: np.floor(x) if x.dtype.kind == "f" else x),
    "round": Function("fiu", np.round),
    "sqrt": Function("f", np.sqrt),
    "rsqrt": Function("f", lambda x: 1 / np.sqrt(x)),
    "reciprocal": Function("f", np.reciprocal),
    **dict.fromkeys(_TRANSCENDENTAL, Function("f")),
}

FUNCTIONS = {
    **UNARY_FUNCTIONS,
    "add": Function("fiu", np.add),
    "subtract": Function("fiu", np.subtract),
    "multiply": Function("fiub", np.multiply),
    "divide": Function("fiu", _divide_on_host),  # integers round toward zero
    "true_divide": Function("f", np.divide),  # integers become float32
    "floor_divide": Function("fiu", np.floor_divide),
    "fmod": Function("fiu", np.fmod),  # with the sign of the dividend
    "remainder": Function("fiu", np.remainder),  # with the sign of the divisor
    "power": Function("fiu", _power_on_host),
    "atan2": Function("f"),
    "maximum": Function("fiub", np.maximum),
    "minimum": Function("fiub", np.minimum),
    "where": Function("fiub", np.where),
    "bitwise_and": Function("iub", np.bitwise_and),
    "bitwise_or": Function("iub", np.bitwise_or),
    "bitwise_xor": Function("iub", np.bitwise_xor),
    "invert": Function("iub", np.invert),
    "left_shift": Function("iu", np.left_shift),
    "right_shift": Function("iu", np.right_shift),
    "equal": Function("fiub", np.equal, is_predicate=True),
    "not_equal": Function("fiub", np.not_equal, is_predicate=True),
    "less": Function("fiub", np.less, is_predicate=True),
    "less_equal": Function("fiub", np.less_equal, is_predicate=True),
    "isnan": Function("fiub", np.isnan, is_predicate=True),
    "isinf": Function("fiub", np.isinf, is_predicate=True),
}
