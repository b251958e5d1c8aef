"""ONNX's activations, as expressions. Those that are a single function of the table are in arithmetic.py."""

from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import Expression, Operand, make_call, make_cast_like
from glbackend.ops.elementwise.arithmetic import make_clip
from glbackend.ops.registry import OpDef, register_op


def make_relu(x: Expression) -> Expression:
    return make_call("maximum", x, 0)


def make_leaky_relu(x: Expression, alpha: Operand = 0.01) -> Expression:
    return make_call("where", x < 0, x * alpha, x)


def make_thresholded_relu(x: Expression, *, alpha: float = 1.0) -> Expression:
    return make_call("where", x > alpha, x, 0)


def make_elu(x: Expression, *, alpha: float = 1.0) -> Expression:
    return make_call("where", x < 0, alpha * make_call("expm1", x), x)


def make_selu(x: Expression, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Expression:
    return gamma * make_elu(x, alpha=alpha)


def make_celu(x: Expression, *, alpha: float = 1.0) -> Expression:
    return make_call("where", x < 0, alpha * make_call("expm1", x / alpha), x)


def make_hard_sigmoid(x: Expression, *, alpha: float = 0.2, beta: float = 0.5) -> Expression:
    return make_clip(x * alpha + beta, 0, 1)


def make_softsign(x: Expression) -> Expression:
    return x / (1 + make_call("abs", x))


def make_shrink(x: Expression, *, bias: float = 0.0, lambd: float = 0.5) -> Expression:
    # An integer-valued bias keeps integer inputs in their dtype, so they stay exact.
    shift = make_cast_like(bias, x) if float(bias).is_integer() else bias
    return make_cast_like(make_call("where", x < -lambd, x + shift, make_call("where", x > lambd, x - shift, 0)), x)


def make_gelu(x: Expression, *, approximate: str = "none") -> Expression:
    if approximate not in ("none", "tanh"):
        raise InvalidArgumentError(f"approximate must be 'none' or 'tanh', got {approximate!r}")
    return make_call("gelu" if approximate == "none" else "gelu_tanh", x)


def make_swish(x: Expression, *, alpha: float = 1.0) -> Expression:
    return make_call("silu", x) if alpha == 1 else x * make_call("sigmoid", x * alpha)


def make_swiglu(gate: Expression, value: Expression, *, alpha: float = 1.0) -> Expression:
    return make_swish(gate, alpha=alpha) * value


def make_geglu(gate: Expression, value: Expression, *, approximate: str = "none") -> Expression:
    return make_gelu(gate, approximate=approximate) * value


register_op(OpDef("Relu", expression=make_relu))
register_op(OpDef("LeakyRelu", expression=make_leaky_relu))
register_op(OpDef("PRelu", expression=make_leaky_relu))
register_op(OpDef("ThresholdedRelu", expression=make_thresholded_relu))
register_op(OpDef("Elu", expression=make_elu))
register_op(OpDef("Selu", expression=make_selu))
register_op(OpDef("Celu", expression=make_celu))
register_op(OpDef("HardSigmoid", expression=make_hard_sigmoid))
register_op(OpDef("Softsign", expression=make_softsign))
register_op(OpDef("Shrink", expression=make_shrink))
register_op(OpDef("Gelu", expression=make_gelu))
register_op(OpDef("Swish", expression=make_swish))
register_op(OpDef("SwiGLU", expression=make_swiglu))
register_op(OpDef("GeGLU", expression=make_geglu))
