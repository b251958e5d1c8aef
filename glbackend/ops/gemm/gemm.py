"""Gemm, which decomposes into MatMul."""

from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.expression import make_cast_like, make_inputs
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

SWAP_LAST_AXES = "glbackend.SwapLastAxes"


def swap_last_axes(recorder: Recorder, x: Tensor) -> Tensor:
    axes = range(x.ndim)
    return recorder.convert(StridedView.from_tensor(x).permute_axes([*axes[:-2], *axes[-2:][::-1]]))


def decompose_gemm(
    builder: Builder,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Value:
    """Constant folding removes the transpose of constant weights, and fusion turns alpha and C into an epilogue."""
    a, b = (builder.emit(SWAP_LAST_AXES, x) if is_transposed else x for x, is_transposed in ((a, transA), (b, transB)))
    inputs = [builder.emit("MatMul", a, b, in_gemm=True), *([c] if c and beta else [])]
    accumulator, *addends = make_inputs(len(inputs))
    result = accumulator if alpha == 1 else accumulator * alpha
    for addend in addends:
        result = result + (addend if beta == 1 else addend * beta)
    return builder.emit(ELEMENTWISE, *inputs, expression=make_cast_like(result, accumulator))


register_op(OpDef("Gemm", decompose=decompose_gemm))
register_op(
    OpDef(
        SWAP_LAST_AXES,
        lower=swap_last_axes,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.PRESERVES_RANGE,
    )
)
