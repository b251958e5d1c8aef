"""The fusion of MatMul, an elementwise function of the scores, Softmax and MatMul. It accepts every shape they do."""

from collections.abc import Sequence
from typing import Any

from glbackend.core.spec import DType
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.attention.masked_rows import MaskedRowHandling
from glbackend.executions.attention.problem import AttentionProblem, record_attention
from glbackend.executions.elementwise.expression import Expression
from glbackend.ir.graph import Node
from glbackend.ops.fused.view_ops import ViewChain, apply_view_chains, is_scaled
from glbackend.ops.normalization.softmax import get_softmax_axes
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder

ATTENTION = "glbackend.Attention"


def lower_attention(
    recorder: Recorder,
    *bases: Tensor,
    view_chains: Sequence[ViewChain],
    view_arguments: Sequence[Any],
    score: Expression,
    score_operands: Sequence[Tensor],
    softmax_axis: int | None,
    softmax_opset: int,
    masked_rows: MaskedRowHandling,
    row_flags: Sequence[Tensor],
    output_perm: Sequence[int] | None = None,
) -> Tensor:
    """`view_chains` lead from the three `bases` to q, kᵀ and v. `AttentionProblem` describes the other parameters."""
    query, transposed_key, value = apply_view_chains(
        recorder, map(recorder.convert, bases), view_chains, view_arguments
    )
    problem = AttentionProblem(
        query,
        transposed_key,
        value,
        score,
        [StridedView.from_tensor(x) for x in score_operands],
        masked_rows,
        row_flags,
        lambda rank: get_softmax_axes(rank, softmax_axis, softmax_opset),
        output_perm,
    )
    return record_attention(recorder, problem)


def _infer_dtype(node: Node) -> DType | None:
    """The dtype of v, which is that of its base unless a scale promotes an integer."""
    dtype = base.dtype if (base := node.get_input(2)) else None
    return None if dtype is None or (dtype.kind != "f" and is_scaled(node.attributes["view_chains"][2])) else dtype


register_op(
    OpDef(
        ATTENTION,
        lower=lower_attention,
        static_inputs=("view_arguments",),
        dtype=_infer_dtype,
        rank=lambda node: len(node.attributes.get("output_perm") or ()) or None,
        properties=OpProperty.ANY_LAYOUT,
    )
)
