"""LayerNormalization and RMSNormalization."""

from collections.abc import Mapping
from typing import Any

from glbackend.core.spec import FLOAT16, FLOAT32, FLOAT64, DType, normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.errors import UnsupportedError
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.elementwise.expression import make_cast, make_inputs
from glbackend.executions.normalization.layer_norm import GLLayerNorm, make_layer_norm
from glbackend.executions.normalization.normalization import record_unfused_normalization, validate_inputs
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

#: The values of the attribute `stash_type`, which sets the precision of the statistics.
STASH_DTYPES = {1: FLOAT32, 10: FLOAT16, 11: FLOAT64}
_BFLOAT16 = 16  # computed in float32


def check_stash_type(attributes: Mapping[str, Any]) -> str | None:
    stash_type = attributes.get("stash_type", 1)
    return None if stash_type in (*STASH_DTYPES, _BFLOAT16) else f"stash_type {stash_type}"


def lower_layer_norm(
    recorder: Recorder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    output_count: int,
) -> list[Tensor]:
    axes, operands = range(normalize_axis(axis, x.ndim), x.ndim), [scale] if bias is None else [scale, bias]
    stash_dtype = STASH_DTYPES.get(stash_type)
    if output_count == 1:
        return [recorder.apply(GLLayerNorm(recorder.backend, axes, epsilon, compute_dtype=stash_dtype), x, *operands)]
    if stash_dtype is None:
        raise UnsupportedError(f"stash_type {stash_type} makes Mean and InvStdDev bfloat16, which tensors cannot hold")
    validate_inputs(x.spec, *(operand.spec for operand in operands))
    y, normalization = recorder.scratch(x.spec), make_layer_norm(x, axes, epsilon, stash_dtype)
    statistics = record_unfused_normalization(recorder, normalization, x, axes, operands, y)
    to_stash_dtype = make_cast(make_inputs(1)[0], stash_dtype)
    return [y, *(apply_expression(recorder, statistic, expression=to_stash_dtype) for statistic in statistics)]


def lower_rms_norm(
    recorder: Recorder, x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    axes, stash_dtype = range(normalize_axis(axis, x.ndim), x.ndim), STASH_DTYPES.get(stash_type)
    execution = GLLayerNorm(recorder.backend, axes, epsilon, rms=True, dtype=scale.dtype, compute_dtype=stash_dtype)
    return recorder.apply(execution, x, scale)


def _infer_stash_dtype(node: Node) -> DType | None:
    return STASH_DTYPES.get(node.attributes.get("stash_type", 1))


register_op(
    OpDef(
        "LayerNormalization",
        lower=lower_layer_norm,
        check_support=check_stash_type,
        dtype=[input_dtype(), _infer_stash_dtype, _infer_stash_dtype],
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.ACCUMULATES,
    )
)
register_op(
    OpDef(
        "RMSNormalization",
        lower=lower_rms_norm,
        check_support=check_stash_type,
        dtype=input_dtype(1),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.ACCUMULATES,
    )
)
