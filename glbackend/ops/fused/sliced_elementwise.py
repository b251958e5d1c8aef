"""An elementwise node that reads slices of its inputs through strides, without copying them first."""

from collections.abc import Sequence
from typing import Any

from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.elementwise import infer_result_spec, record_expression
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.strided.layout import make_spec_like
from glbackend.ops.elementwise.elementwise import infer_elementwise_dtype, infer_elementwise_rank
from glbackend.ops.fused.view_ops import ViewChain, apply_view_chains
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder

SLICED_ELEMENTWISE = "glbackend.SlicedElementwise"


def lower_sliced_elementwise(
    recorder: Recorder,
    *bases: Tensor,
    expression: Expression,
    view_chains: Sequence[ViewChain],
    view_arguments: Sequence[Any],
) -> Tensor:
    """`view_chains` hold Slice and Split operators, which lead from `bases` to the inputs of `expression`."""
    views = [x.view for x in apply_view_chains(recorder, bases, view_chains, view_arguments)]
    specs = [x.tensor.spec if x.shape == x.tensor.shape else make_spec_like(x.tensor.spec, x.shape) for x in views]
    y = recorder.scratch(infer_result_spec(expression, specs))
    record_expression(recorder, expression, views, y)
    return y


register_op(
    OpDef(
        SLICED_ELEMENTWISE,
        lower=lower_sliced_elementwise,
        static_inputs=("view_arguments",),
        dtype=infer_elementwise_dtype,
        rank=infer_elementwise_rank,
        properties=OpProperty.ANY_LAYOUT,
    )
)
