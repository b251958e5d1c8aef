"""SimplifiedLayerNormalization, and the Skip and Embed variants of layer normalisation."""

import numpy as np

from glbackend.core.spec import FLOAT32, INT32
from glbackend.errors import UnsupportedError
from glbackend.executions.elementwise.expression import make_call, make_inputs
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.contrib.common import emit_position_ids, emit_sum
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.registry import OpDef, register_op


def decompose_simplified_layer_norm(
    builder: Builder,
    x: Value,
    scale: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    output_count: int,
) -> list[Value]:
    if output_count > 1 and axis != -1:
        raise UnsupportedError(f"the output inv_std_var is supported only for axis -1, got axis {axis}")
    y = builder.emit("RMSNormalization", x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type)
    return [y, _emit_statistics(builder, x, epsilon, subtract_mean=False)[1]]


def decompose_skip_layer_norm(
    builder: Builder,
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value]:
    input_sum = emit_sum(builder, x, bias, skip)
    y = builder.emit("LayerNormalization", input_sum, gamma, beta, epsilon=epsilon)
    return [y, *_emit_statistics(builder, input_sum, epsilon, subtract_mean=True), input_sum]


def decompose_skip_simplified_layer_norm(
    builder: Builder, x: Value, skip: Value, gamma: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value]:
    input_sum = emit_sum(builder, x, bias, skip)
    y = builder.emit("RMSNormalization", input_sum, gamma, epsilon=epsilon)
    return [y, *_emit_statistics(builder, input_sum, epsilon, subtract_mean=False), input_sum]


def decompose_embed_layer_norm(
    builder: Builder,
    input_ids: Value,
    segment_ids: Value | None,
    word_embedding: Value,
    position_embedding: Value,
    segment_embedding: Value | None,
    gamma: Value,
    beta: Value,
    mask: Value | None = None,
    position_ids: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Value]:
    lookups = [
        (word_embedding, input_ids),
        (position_embedding, position_ids or emit_position_ids(builder, input_ids)),
        (segment_embedding, segment_ids),
    ]
    embedding_sum = emit_sum(builder, *(builder.emit("Gather", table, ids) for table, ids in lookups if table and ids))
    if mask is None:
        mask_index = builder.emit("ConstantOfShape", builder.emit("Shape", input_ids, end=1), value=np.zeros(1, INT32))
    else:
        mask_index = builder.emit("ReduceSum", mask, axes=(1,), keepdims=0)
    return [builder.emit("LayerNormalization", embedding_sum, gamma, beta, epsilon=epsilon), mask_index, embedding_sum]


def _emit_statistics(builder: Builder, x: Value, epsilon: float, subtract_mean: bool) -> list[Value]:
    """Return the mean and the inverse standard deviation of the last axis.

    These outputs are for training, so dead-code elimination nearly always removes them.
    """
    x = builder.emit("Cast", x, to=FLOAT32)
    mean = builder.emit("ReduceMean", x, axes=(-1,))
    deviation = builder.emit("Sub", x, mean) if subtract_mean else x
    variance = builder.emit("ReduceMean", builder.emit("Mul", deviation, deviation), axes=(-1,))
    return [mean, builder.emit(ELEMENTWISE, variance, expression=make_call("rsqrt", make_inputs(1)[0] + epsilon))]


register_op(OpDef("SimplifiedLayerNormalization", decompose=decompose_simplified_layer_norm))
register_op(OpDef("com.microsoft::SkipLayerNormalization", decompose=decompose_skip_layer_norm))
register_op(OpDef("com.microsoft::SkipSimplifiedLayerNormalization", decompose=decompose_skip_simplified_layer_norm))
register_op(OpDef("com.microsoft::EmbedLayerNormalization", decompose=decompose_embed_layer_norm))
