"""Conv, and the packing of its weights."""

import math
from collections.abc import Sequence

from glbackend.core.spec import Shape
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.conv.conv import GLConv, pack_conv_weights
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.gemm.epilogue import prepend_bias
from glbackend.ops.gemm.epilogue import infer_conv_rank, infer_gemm_dtype
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder

PACK_WEIGHTS = "glbackend.PackWeights"
CONV_PROPERTIES = OpProperty.ANY_LAYOUT | OpProperty.GEMM | OpProperty.ACCEPTS_EPILOGUE | OpProperty.READS_CHANNELS_LAST


def check_kernel_shape(kernel_shape: Sequence[int] | None, weight_shape: Shape) -> None:
    if kernel_shape and tuple(kernel_shape) != weight_shape[2:]:
        raise InvalidArgumentError(f"kernel_shape {list(kernel_shape)} does not match weights {list(weight_shape)}")


def fold_bias_into_epilogue(
    recorder: Recorder,
    bias: Tensor | None,
    weight_shape: Shape,
    filter_count: int,
    epilogue: Expression | None,
    operands: Sequence[Tensor],
) -> tuple[Expression | None, Sequence[Tensor]]:
    """Return an epilogue that first adds `bias` to each output channel, and its operands."""
    if bias is None:
        return epilogue, operands
    if bias.shape != (filter_count,):
        raise InvalidArgumentError(
            f"a bias of shape {list(bias.shape)} does not match weights {list(weight_shape)}: expected [{filter_count}]"
        )
    channel_bias = recorder.reshape(bias, filter_count, *[1] * (len(weight_shape) - 2))
    return prepend_bias(epilogue, len(operands)), (channel_bias, *operands)


def lower_conv(
    recorder: Recorder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    epilogue: Expression | None = None,
    epilogue_operands: Sequence[Tensor] = (),
    channels_last: bool = False,
    weight_shape: Shape | None = None,
) -> Tensor:
    shape = weight_shape or weights.shape
    check_kernel_shape(kernel_shape, shape)
    epilogue, inputs = fold_bias_into_epilogue(recorder, bias, shape, math.prod(shape[:1]), epilogue, epilogue_operands)
    execution = GLConv(
        recorder.backend, strides=strides, pads=pads, dilations=dilations, auto_pad=auto_pad, group=group,
        epilogue=epilogue, channels_last=channels_last, weight_shape=weight_shape,
    )  # fmt: skip
    return recorder.apply(execution, x, weights, *inputs)


register_op(
    OpDef(
        "Conv",
        lower=lower_conv,
        dtype=lambda node: infer_gemm_dtype(node, bias=node.get_input(2)),
        rank=infer_conv_rank,
        properties=CONV_PROPERTIES | OpProperty.WRITES_CHANNELS_LAST,
    )
)
register_op(OpDef(PACK_WEIGHTS, lower=pack_conv_weights, dtype=input_dtype(), rank=4))
