"""The fused attention kernel: one dispatch that never stores the scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, find_alignment, next_power_of_two
from glbackend.core.spec import FLOAT32
from glbackend.core.strided_view import StridedView
from glbackend.executions.attention.masked_rows import MaskedRowHandling
from glbackend.executions.elementwise.codegen import generate_functions
from glbackend.executions.elementwise.expression import Expression, make_cast
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Divisor

MAX_SCORE_OPERANDS = 2  # including the row flags
_KEY_TILE, _THREADS_PER_QUERY, _ROW_PITCH = 64, 16, 20  # as in attention/attention.comp
_MAX_HEAD_SIZE = 128
_MAX_KEYS_AT_LOW_OCCUPANCY = 1024  # if few workgroups would each iterate over more, the unfused GEMMs are faster


class AttentionTile(NamedTuple):
    local_size: int
    queries_per_thread: int

    @property
    def query_count(self) -> int:
        """The queries of one workgroup."""
        return self.local_size // _THREADS_PER_QUERY * self.queries_per_thread

    def compute_shared_bytes(self, key_size: int, value_size: int) -> int:
        key_vec4s, max_vec4s = ceil_div(key_size, 4), ceil_div(max(key_size, value_size), 4)
        return 16 * (self.query_count * ((key_vec4s | 1) + _ROW_PITCH + _ROW_PITCH // 4) + _KEY_TILE * (max_vec4s | 1))


_TILES = (AttentionTile(256, 2), AttentionTile(128, 1))


def choose_attention_tile(
    recorder: Recorder, head_count: int, query_count: int, key_count: int, key_size: int, value_size: int
) -> AttentionTile | None:
    """Return None if the kernel does not support these sizes, or is slower than separate GEMMs."""
    device, is_empty = recorder.backend.device, 0 in (head_count, query_count, key_count, key_size, value_size)
    if device.software or is_empty or max(key_size, value_size) > _MAX_HEAD_SIZE:
        return None
    supported = [tile for tile in _TILES if tile.compute_shared_bytes(key_size, value_size) <= device.max_shared_bytes]
    if not supported:
        return None

    def is_saturating(tile: AttentionTile) -> bool:
        return (
            tile.query_count <= query_count and head_count * query_count >= device.compute_unit_count * tile.query_count
        )

    if key_count > _MAX_KEYS_AT_LOW_OCCUPANCY and (device.loop_limit or not any(map(is_saturating, supported))):
        return None
    if recorder.has_dynamic_shapes:  # one program serves every length but a decoder's
        return supported[0] if query_count > 1 else supported[-1]
    return next(filter(is_saturating, supported), supported[-1])


def dispatch_attention(
    recorder: Recorder,
    tile: AttentionTile,
    matrices: Sequence[StridedView],
    operands: Sequence[StridedView],
    score: Expression,
    masked_rows: MaskedRowHandling,
    *,
    product_scale: float,
    value_scale: float,
    round_weights: bool,
) -> None:
    """`matrices` are q, k, v and y, with a head's elements on the last axis. All views have the same batch shape.

    `operands` are the inputs of `score` after the first, followed by the row flags if `masked_rows` uses them.
    `round_weights` rounds the normalised weights to float16, which takes a second pass over the keys.
    """
    (*batch_shape, query_count, key_size), (key_count, value_size) = matrices[0].shape, matrices[2].shape[-2:]
    has_row_flags = masked_rows.zeroed == "flagged"
    views = [*matrices, *operands]
    dtypes = [FLOAT32, *(x.tensor.dtype for x in operands[: len(operands) - has_row_flags])]
    code = generate_functions({"score": make_cast(score, FLOAT32)}, dtypes, recorder.backend.device)
    query_groups = ceil_div(query_count, tile.query_count)
    # The largest power of two that is at most 1 and at most |product_scale|.
    query_scale = math.ldexp(1.0, min(0, math.frexp(product_scale)[1] - 1))
    q, k, v, y, *operand_tensors = (view.tensor for view in views)
    operand_names = [f"x{index}" for index in range(1, len(dtypes))] + ["flag"] * has_row_flags
    recorder.dispatch(
        "attention/attention.comp",
        reads={"q": q, "k": k, "v": v, **dict(zip(operand_names, operand_tensors, strict=True))},
        writes={"y": y},
        defines={
            "KEY_VEC4S": ceil_div(key_size, 4), "VALUE_VEC4S": ceil_div(value_size, 4),
            "ROWS": tile.queries_per_thread, "KEY_UNROLL": find_alignment(4, ceil_div(key_size, 4)),
            "BATCH_RANK": len(batch_shape), "OPERANDS": len(dtypes) - 1, "HAS_ROW_FLAGS": has_row_flags,
            "ZERO_FULLY_MASKED": masked_rows.zeroed == "fully_masked", "ROUND_WEIGHTS": round_weights,
            "ALIGNED": all(map(is_vec4_aligned, matrices)),
        },
        params={
            **code.params, "query_count": query_count, "key_count": key_count, "key_size": key_size,
            "value_size": value_size, "query_scale": query_scale, "product_scale": product_scale / query_scale,
            "weight_scale": 1 / next_power_of_two(key_count), "value_scale": value_scale,
            "zero_nan_rows": masked_rows.zeroed == "nan", "query_groups": Divisor(query_groups),
            "batch_extents": [Divisor(extent) for extent in batch_shape or [1]],
            "strides": [stride for view in views for stride in (view.offset, *view.strides)],
        },
        snippets={"expressions": code.text},
        groups=math.prod(batch_shape) * query_groups,
        local_size=tile.local_size,
    )  # fmt: skip


def is_vec4_aligned(x: StridedView) -> bool:
    """Whether the last axis consists of whole stored vec4s."""
    outer_strides = [stride for size, stride in zip(x.shape[:-1], x.strides, strict=False) if size > 1]
    return x.strides[-1] == 1 and find_alignment(4, x.shape[-1], x.offset, *outer_strides) == 4
