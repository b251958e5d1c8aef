"""ONNX's arithmetic, comparison and logical operators, as expressions."""

from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import Expression, Operand, make_call, make_cast_like
from glbackend.ops.registry import OpDef, register_op

# Operators that are one function of the table. These have its name, apart from case.
_SAME_NAME_OPS = (
    "Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Sqrt", "Reciprocal", "Exp", "Expm1", "Log", "Log1p", "Erf",
    "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh",
    "Sigmoid", "HardSwish", "Softplus", "Mish", "IsNaN", "Add", "Equal", "Less", "Where",
)  # fmt: skip
_FUNCTION_NAMES = {
    **{op: op.lower() for op in _SAME_NAME_OPS},
    "Sub": "subtract", "Mul": "multiply", "Div": "divide", "LessOrEqual": "less_equal",
    "And": "bitwise_and", "Or": "bitwise_or", "Xor": "bitwise_xor", "Not": "invert",
    "BitwiseAnd": "bitwise_and", "BitwiseOr": "bitwise_or", "BitwiseXor": "bitwise_xor", "BitwiseNot": "invert",
}  # fmt: skip


def _register_function_op(op: str, function_name: str) -> None:
    register_op(OpDef(op, expression=lambda *operands: make_call(function_name, *operands)))


def make_greater(a: Expression, b: Expression) -> Expression:
    return a > b


def make_greater_or_equal(a: Expression, b: Expression) -> Expression:
    return a >= b


def make_pow(base: Expression, exponent: Expression) -> Expression:
    return make_cast_like(make_call("power", base, exponent), base)


def make_mod(a: Expression, b: Expression, *, fmod: int = 0) -> Expression:
    return make_call("fmod" if fmod else "remainder", a, b)


def make_bit_shift(x: Expression, count: Expression, *, direction: str = "") -> Expression:
    if direction not in ("LEFT", "RIGHT"):
        raise InvalidArgumentError(f"direction must be 'LEFT' or 'RIGHT', got {direction!r}")
    return make_call(f"{direction.lower()}_shift", x, count)


def make_is_inf(x: Expression, *, detect_negative: int = 1, detect_positive: int = 1) -> Expression:
    is_detected_sign = make_call("where", x < 0, bool(detect_negative), bool(detect_positive))
    return make_call("bitwise_and", make_call("isinf", x), is_detected_sign)


def make_clip(x: Expression, min: Operand | None = None, max: Operand | None = None) -> Expression:
    x = x if min is None else make_call("maximum", x, min)
    return x if max is None else make_call("minimum", x, max)


for _op, _function_name in _FUNCTION_NAMES.items():
    _register_function_op(_op, _function_name)
register_op(OpDef("Greater", expression=make_greater))
register_op(OpDef("GreaterOrEqual", expression=make_greater_or_equal))
register_op(OpDef("Pow", expression=make_pow))
register_op(OpDef("Mod", expression=make_mod))
register_op(OpDef("BitShift", expression=make_bit_shift))
register_op(OpDef("IsInf", expression=make_is_inf))
register_op(OpDef("Clip", expression=make_clip))
