"""LpNormalization."""

from glbackend.core.spec import normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.expression import Expression, make_call
from glbackend.executions.normalization.normalization import Normalization, normalize_tensor
from glbackend.executions.reduce.combine import is_finite
from glbackend.executions.reduce.kernel import CENTER, VALUE, Reduction
from glbackend.executions.reduce.reduce import make_norm_reduction
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_lp_norm(recorder: Recorder, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    # Dividing by the largest magnitude first keeps the squares in range.
    safe_divisor = make_call("where", is_finite(VALUE), _replace_zero_with_one(VALUE), 1)
    max_magnitude = Reduction("max", make_call("abs", VALUE), safe_divisor)
    norm = make_norm_reduction(p)
    scaled_norm = Reduction("sum", norm.prologue.substitute([VALUE / CENTER]), _replace_zero_with_one(norm.epilogue))
    normalization = Normalization([max_magnitude, scaled_norm], lambda value, divisor, length: value / divisor / length)
    return normalize_tensor(recorder, normalization, x, [normalize_axis(axis, x.ndim)])


def _replace_zero_with_one(x: Expression) -> Expression:
    return make_call("where", make_call("equal", x, 0), 1, x)


register_op(
    OpDef(
        "LpNormalization",
        lower=lower_lp_norm,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.ACCUMULATES,
    )
)
