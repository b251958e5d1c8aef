"""MatMul."""

from collections.abc import Sequence

from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.gemm.matmul import GLMatMul
from glbackend.ir.graph import Node
from glbackend.ops.gemm.epilogue import get_epilogue_operands, infer_epilogue_rank, infer_gemm_dtype
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder


def lower_matmul(
    recorder: Recorder,
    a: Tensor,
    b: Tensor,
    *,
    epilogue: Expression | None = None,
    epilogue_operands: Sequence[Tensor] = (),
    in_gemm: bool = False,
) -> Tensor:
    """`in_gemm` tells fusion that the result is a Gemm's accumulator, which is not rounded before alpha and C apply."""
    return recorder.apply(GLMatMul(recorder.backend, epilogue=epilogue), a, b, *epilogue_operands)


def _infer_rank(node: Node) -> int | None:
    a_rank, b_rank = (x.rank if x else None for x in (node.get_input(0), node.get_input(1)))
    if not a_rank or not b_rank:
        return None
    rank = max(a_rank, b_rank) - (min(a_rank, b_rank) == 1)  # a vector contributes no axis
    return infer_epilogue_rank(rank, node.attributes.get("epilogue"), get_epilogue_operands(node))


register_op(
    OpDef(
        "MatMul",
        lower=lower_matmul,
        dtype=infer_gemm_dtype,
        rank=_infer_rank,
        properties=OpProperty.ANY_LAYOUT | OpProperty.GEMM | OpProperty.ACCEPTS_EPILOGUE,
    )
)
