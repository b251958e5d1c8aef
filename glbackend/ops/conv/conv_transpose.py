"""ConvTranspose, which decomposes into the packing of its weights and a convolution with packed weights."""

from collections.abc import Sequence
from typing import Any

from glbackend.core.arguments import to_int_list
from glbackend.core.tensor import Tensor
from glbackend.executions.conv.conv_transpose import GLConvTranspose, pack_conv_transpose_weights
from glbackend.executions.elementwise.expression import Expression
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.conv.conv import CONV_PROPERTIES, check_kernel_shape, fold_bias_into_epilogue
from glbackend.ops.gemm.epilogue import infer_conv_rank, infer_gemm_dtype
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder

PACK_TRANSPOSED_WEIGHTS = "glbackend.PackTransposedWeights"
PACKED_CONV_TRANSPOSE = "glbackend.ConvTranspose"


def decompose_conv_transpose(
    builder: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Value:
    """The packing is a separate node, which constant folding removes where the weights are constant."""
    packing = {"group": group, "strides": strides, "dilations": dilations}
    cropping = {"auto_pad": auto_pad, "pads": pads, "output_padding": output_padding, "output_shape": output_shape}
    inputs = x, builder.emit(PACK_TRANSPOSED_WEIGHTS, weights, **packing), builder.emit("Shape", weights), bias
    options = tuple((packing | cropping).items())
    return builder.emit(PACKED_CONV_TRANSPOSE, *inputs, options=options, kernel_shape=kernel_shape)


def lower_packed_conv_transpose(
    recorder: Recorder,
    x: Tensor,
    weights: Tensor,
    weight_shape: Sequence[int],
    bias: Tensor | None = None,
    *,
    options: Sequence[tuple[str, Any]],
    kernel_shape: Sequence[int] | None,
    epilogue: Expression | None = None,
    epilogue_operands: Sequence[Tensor] = (),
) -> Tensor:
    shape, keywords = tuple(to_int_list(weight_shape)), dict(options)
    check_kernel_shape(kernel_shape, shape)
    epilogue, inputs = fold_bias_into_epilogue(
        recorder, bias, shape, shape[1] * keywords["group"], epilogue, epilogue_operands
    )
    execution = GLConvTranspose(recorder.backend, **keywords, epilogue=epilogue, channels_last=True, weight_shape=shape)
    return recorder.apply(execution, x, weights, *inputs)


register_op(OpDef("ConvTranspose", decompose=decompose_conv_transpose, properties=OpProperty.WRITES_CHANNELS_LAST))
register_op(OpDef(PACK_TRANSPOSED_WEIGHTS, lower=pack_conv_transpose_weights, dtype=input_dtype(), rank=5))
register_op(
    OpDef(
        PACKED_CONV_TRANSPOSE,
        lower=lower_packed_conv_transpose,
        static_inputs=("weight_shape",),
        dtype=lambda node: infer_gemm_dtype(node, bias=node.get_input(3)),
        rank=infer_conv_rank,
        properties=CONV_PROPERTIES,
    )
)
