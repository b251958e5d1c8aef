"""Cast, CastLike and BitCast. The attributes `saturate` and `round_mode` concern only 8-bit floats."""

from glbackend.core.spec import DType
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import Expression, make_cast, make_cast_like
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import attribute_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def _make_cast(x: Expression, *, to: DType, saturate: int = 1, round_mode: str = "up") -> Expression:
    return make_cast(x, to)


def _make_cast_like(x: Expression, like: Expression, *, saturate: int = 1, round_mode: str = "up") -> Expression:
    return make_cast_like(x, like)


def lower_bit_cast(recorder: Recorder, x: Tensor, *, to: DType) -> Tensor:
    if to.itemsize != x.dtype.itemsize:
        raise InvalidArgumentError(f"'to' must have the width of the input's dtype {x.dtype}, got {to}")
    return x.view(x.spec._replace(dtype=to))


register_op(OpDef("Cast", expression=_make_cast))
register_op(OpDef("CastLike", expression=_make_cast_like))
register_op(
    OpDef(
        "BitCast",
        lower=lower_bit_cast,
        dtype=attribute_dtype("to"),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT,
    )
)
