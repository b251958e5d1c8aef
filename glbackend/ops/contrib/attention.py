"""The contrib Attention, as encoders use it: input projections followed by multi-head attention."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import FLOAT32
from glbackend.core.tensor import Tensor
from glbackend.errors import UnsupportedError
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.elementwise.expression import make_cast, make_inputs
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.contrib.common import emit_axis_size, emit_position_ids, emit_sum
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.registry import OpDef, register_op
from glbackend.runtime.recorder import Recorder

_KEY_MASK = "glbackend.KeyMask"


def decompose_attention(
    builder: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] | None = None,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
    output_count: int,
) -> Value:
    if past or output_count > 1:
        raise UnsupportedError("past keys and values are not supported")
    emit = builder.emit
    qkv_weights = builder.emit_outputs("Split", 3, weights, axis=1, split=qkv_hidden_sizes)
    qkv_biases = builder.emit_outputs("Split", 3, bias, split=qkv_hidden_sizes) if bias else [None] * 3

    def project_heads(index: int, perm: tuple[int, ...]) -> Value:
        projected = emit_sum(builder, emit("MatMul", x, qkv_weights[index]), qkv_biases[index])
        heads = emit("Reshape", projected, builder.add_constant([0, 0, num_heads, -1]))
        return emit("Transpose", heads, perm=perm)

    scores = emit("MatMul", project_heads(0, (0, 2, 1, 3)), project_heads(1, (0, 2, 3, 1)))
    scores = _emit_scale(builder, scores, scale or num_heads**0.5)
    if not scale:
        hidden_size = emit("Cast", emit_axis_size(builder, qkv_weights[0], 1), to=FLOAT32)
        scores = emit("Div", scores, emit("CastLike", emit("Sqrt", hidden_size), weights))
    if mask:
        is_masked = emit(_KEY_MASK, mask, emit_position_ids(builder, x), emit_axis_size(builder, x, 0))
        scores = emit("Add", scores, emit("CastLike", _emit_scale(builder, is_masked, mask_filter_value), scores))
    probabilities = emit("Softmax", emit_sum(builder, scores, attention_bias))
    context = emit("MatMul", probabilities, project_heads(2, (0, 2, 1, 3)))
    return emit("Reshape", emit("Transpose", context, perm=(0, 2, 1, 3)), builder.add_constant([0, 0, -1]))


def _emit_scale(builder: Builder, x: Value, factor: float) -> Value:
    return x if factor == 1 else builder.emit(ELEMENTWISE, x, expression=make_inputs(1)[0] * factor)


def _check_decoder_attributes(attributes: Mapping[str, Any]) -> str | None:
    enabled = [name for name in ("unidirectional", "do_rotary", "past_present_share_buffer") if attributes.get(name)]
    return f"attribute {enabled[0]!r}" if enabled else None


def lower_key_mask(recorder: Recorder, mask: Tensor, position_ids: Tensor, batch_size: NDArray[np.int64]) -> Tensor:
    """Return 1 for each masked key, shaped to broadcast to the scores. `mask` holds lengths, or a flag for each key."""
    if not 1 <= mask.ndim <= 3 or mask.shape[0] not in (1, batch_size.item()):
        raise UnsupportedError(f"a mask of shape {list(mask.shape)} for a batch of {batch_size} is not supported")
    mask_value, position_id = make_inputs(2)
    if mask.ndim == 1:
        lengths = mask.view_with_shape(mask.size, 1, 1, 1)
        return apply_expression(
            recorder, lengths, position_ids, expression=make_cast(position_id >= mask_value, FLOAT32)
        )
    flags = mask.view_with_shape(mask.shape[0], *[1] * (4 - mask.ndim), *mask.shape[1:])
    return apply_expression(recorder, flags, expression=make_cast(mask_value <= 0, FLOAT32))


register_op(OpDef("com.microsoft::Attention", decompose=decompose_attention, check_support=_check_decoder_attributes))
register_op(OpDef(_KEY_MASK, lower=lower_key_mask, static_inputs=("batch_size",), dtype=FLOAT32, rank=4))
