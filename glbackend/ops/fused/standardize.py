"""Layer and RMS normalisation as fused from their decomposed forms: over any axes, with operands of any shape."""

from collections.abc import Sequence

from glbackend.core.arguments import normalize_axes
from glbackend.core.spec import DType, broadcast_shapes
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.elementwise.expression import make_inputs
from glbackend.executions.normalization.layer_norm import GLLayerNorm, make_affine
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import broadcast_rank
from glbackend.runtime.recorder import Recorder

STANDARDIZE = "glbackend.Standardize"


def lower_standardize(
    recorder: Recorder, x: Tensor, *operands: Tensor, axes: Sequence[int], epsilon: float, centered: bool
) -> Tensor:
    """`operands` are an optional scale and then an optional bias. They may broadcast `x` to a larger shape."""
    execution = GLLayerNorm(recorder.backend, normalize_axes(axes, x.ndim), epsilon, rms=not centered)
    if broadcast_shapes(x.shape, *(operand.shape for operand in operands)) == x.shape:
        return recorder.apply(execution, x, *operands)
    affine = make_affine(*make_inputs(1 + len(operands)))
    return apply_expression(recorder, recorder.apply(execution, x), *operands, expression=affine)


def _infer_dtype(node: Node) -> DType | None:
    """With mixed dtypes, the result's depends on whether the operands broadcast `x`."""
    dtypes = {x.dtype for x in node.inputs if x}
    return dtypes.pop() if len(dtypes) == 1 else None


register_op(
    OpDef(
        STANDARDIZE,
        lower=lower_standardize,
        dtype=_infer_dtype,
        rank=broadcast_rank,
        properties=OpProperty.ANY_LAYOUT | OpProperty.ACCUMULATES | OpProperty.PRESERVES_LAYOUT,
    )
)
