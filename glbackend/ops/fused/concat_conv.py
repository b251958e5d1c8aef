"""A Concat along the channels fused with the pointwise Conv after it."""

from collections.abc import Sequence

from glbackend.core.spec import DType
from glbackend.core.tensor import Tensor
from glbackend.executions.conv.concat_conv import GLConcatConv, choose_concat_fusion
from glbackend.ir.graph import Node
from glbackend.ops.conv.conv import fold_bias_into_epilogue
from glbackend.ops.fused.conv_attributes import ConvAttributes
from glbackend.ops.gemm.epilogue import infer_epilogue_dtype, infer_epilogue_rank
from glbackend.ops.registry import OP_DEFS, OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder

CONCAT_CONV = "glbackend.ConcatConv"


def lower_concat_conv(
    recorder: Recorder,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    concat_inputs: Sequence[Tensor],
    conv: ConvAttributes,
) -> Tensor:
    if not choose_concat_fusion(recorder, [x.spec for x in concat_inputs], conv.make_spec(weights, bias)):
        (x,) = OP_DEFS["Concat"].record(recorder, concat_inputs, {"axis": 1})
        return conv.lower_unfused(recorder, x, weights, bias)
    shape = conv.weight_shape
    epilogue, operands = fold_bias_into_epilogue(recorder, bias, shape, shape[0], conv.epilogue, ())
    return recorder.apply(
        GLConcatConv(recorder.backend, len(concat_inputs), shape, epilogue), *concat_inputs, weights, *operands
    )


def _infer_dtype(node: Node) -> DType | None:
    image = node.get_group("concat_inputs")[0]
    return infer_epilogue_dtype(image.dtype if image else None, node.get_input(1), node.attributes["conv"].epilogue)


def _infer_rank(node: Node) -> int | None:
    conv = node.attributes["conv"]
    return infer_epilogue_rank(len(conv.weight_shape), conv.epilogue)


register_op(
    OpDef(CONCAT_CONV, lower=lower_concat_conv, dtype=_infer_dtype, rank=_infer_rank, properties=OpProperty.ANY_LAYOUT)
)
