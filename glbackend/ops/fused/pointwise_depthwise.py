"""A pointwise Conv fused with the depthwise Conv after it."""

from collections.abc import Sequence

from glbackend.core.spec import DType
from glbackend.core.tensor import Tensor
from glbackend.executions.conv.pointwise_depthwise import GLPointwiseDepthwiseConv, choose_fused_schedule
from glbackend.ir.graph import Node
from glbackend.ops.fused.conv_attributes import ConvAttributes, split_parameters
from glbackend.ops.gemm.epilogue import infer_epilogue_dtype, infer_epilogue_rank
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder

POINTWISE_DEPTHWISE_CONV = "glbackend.PointwiseDepthwiseConv"


def lower_pointwise_depthwise(
    recorder: Recorder,
    x: Tensor,
    *,
    first_parameters: Sequence[Tensor],
    second_parameters: Sequence[Tensor],
    convs: tuple[ConvAttributes, ConvAttributes],
) -> Tensor:
    first_weights, first_bias = split_parameters(first_parameters)
    second_weights, second_bias = split_parameters(second_parameters)
    first, second = convs[0].make_spec(first_weights, first_bias), convs[1].make_spec(second_weights, second_bias)
    if (schedule := choose_fused_schedule(recorder, x.spec, first, second)) is None:
        intermediate = convs[0].lower_unfused(recorder, x, first_weights, first_bias)
        return convs[1].lower_unfused(recorder, intermediate, second_weights, second_bias)
    execution = GLPointwiseDepthwiseConv(recorder.backend, first, second, schedule)
    biases = [bias for bias in (first_bias, second_bias) if bias is not None]
    return recorder.apply(execution, x, first_weights, second_weights, *biases)


def _infer_dtype(node: Node) -> DType | None:
    x, (first, second) = node.get_input(0), node.attributes["convs"]
    intermediate_dtype = infer_epilogue_dtype(
        x.dtype if x else None, split_parameters(node.get_group("first_parameters"))[1], first.epilogue
    )
    return infer_epilogue_dtype(
        intermediate_dtype, split_parameters(node.get_group("second_parameters"))[1], second.epilogue
    )


def _infer_rank(node: Node) -> int | None:
    second = node.attributes["convs"][1]
    return infer_epilogue_rank(len(second.weight_shape), second.epilogue)


register_op(
    OpDef(
        POINTWISE_DEPTHWISE_CONV,
        lower=lower_pointwise_depthwise,
        dtype=_infer_dtype,
        rank=_infer_rank,
        properties=OpProperty.ANY_LAYOUT,
    )
)
