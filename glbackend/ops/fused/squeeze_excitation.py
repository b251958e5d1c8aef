"""Squeeze-and-excitation: a global average pool fused with two pointwise Convs and the gating of its input."""

from collections.abc import Sequence

from glbackend.core.spec import DType
from glbackend.core.tensor import Tensor
from glbackend.executions.conv.squeeze_excitation import GLSqueezeExcitation
from glbackend.ir.graph import Node
from glbackend.ops.fused.conv_attributes import ConvAttributes, split_parameters
from glbackend.ops.gemm.epilogue import infer_epilogue_dtype, infer_epilogue_rank
from glbackend.ops.registry import OP_DEFS, OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder

SQUEEZE_EXCITATION = "glbackend.SqueezeExcitation"


def lower_squeeze_excitation(
    recorder: Recorder,
    x: Tensor,
    *,
    first_parameters: Sequence[Tensor],
    second_parameters: Sequence[Tensor],
    convs: tuple[ConvAttributes, ConvAttributes],
) -> Tensor:
    """The second convolution's epilogue takes `x` as its operand."""
    first_weights, first_bias = split_parameters(first_parameters)
    second_weights, second_bias = split_parameters(second_parameters)
    first, second = convs[0].make_spec(first_weights, first_bias), convs[1].make_spec(second_weights, second_bias)
    execution = GLSqueezeExcitation(recorder.backend, first, second)
    if execution.infer_specs(x.spec) is None:
        (mean,) = OP_DEFS["GlobalAveragePool"].record(recorder, [x], {})
        hidden = convs[0].lower_unfused(recorder, mean, first_weights, first_bias)
        return convs[1].lower_unfused(recorder, hidden, second_weights, second_bias, x)
    biases = [bias for bias in (first_bias, second_bias) if bias is not None]
    return recorder.apply(execution, x, first_weights, second_weights, *biases)


def _infer_dtype(node: Node) -> DType | None:
    x, (first, second) = node.get_input(0), node.attributes["convs"]
    hidden_dtype = infer_epilogue_dtype(
        x.dtype if x else None, split_parameters(node.get_group("first_parameters"))[1], first.epilogue
    )
    return infer_epilogue_dtype(
        hidden_dtype, split_parameters(node.get_group("second_parameters"))[1], second.epilogue, [x]
    )


def _infer_rank(node: Node) -> int | None:
    second = node.attributes["convs"][1]
    return infer_epilogue_rank(len(second.weight_shape), second.epilogue, [node.get_input(0)])


register_op(
    OpDef(
        SQUEEZE_EXCITATION,
        lower=lower_squeeze_excitation,
        dtype=_infer_dtype,
        rank=_infer_rank,
        properties=OpProperty.ANY_LAYOUT,
    )
)
