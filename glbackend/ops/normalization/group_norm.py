"""GroupNormalization, and InstanceNormalization, in which each channel is a group."""

import math
from collections.abc import Sequence

from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.normalization.layer_norm import GLLayerNorm
from glbackend.ops.normalization.layer_norm import STASH_DTYPES, check_stash_type
from glbackend.ops.reduce.global_pool import get_spatial_axes
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

_PER_CHANNEL_OPSET = 21  # in earlier opsets, GroupNormalization has one scale and one bias for each group


def _reshape_operands(recorder: Recorder, x: Tensor, operands: Sequence[Tensor], shape: Sequence[int]) -> list[Tensor]:
    size = math.prod(shape)
    for operand in operands:
        if operand.shape != (size,):
            raise InvalidArgumentError(
                f"scale and bias must have shape [{size}] for {x.spec}, got {list(operand.shape)}"
            )
    return [recorder.reshape(operand, *shape) for operand in operands]


def lower_instance_norm(recorder: Recorder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    axes = get_spatial_axes(x)
    operands = _reshape_operands(recorder, x, [scale, bias], [x.shape[1], *[1] * len(axes)])
    return recorder.apply(GLLayerNorm(recorder.backend, axes, epsilon), x, *operands)


def lower_group_norm(
    recorder: Recorder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    opset: int,
) -> Tensor:
    pixel_count = math.prod(x.shape[axis] for axis in get_spatial_axes(x))
    batch_size, channel_count = x.shape[:2]
    if num_groups < 1 or channel_count % num_groups:
        raise InvalidArgumentError(f"num_groups must divide the input's {channel_count} channels, got {num_groups}")
    group_size = channel_count // num_groups
    operand_shape = [num_groups, group_size if opset >= _PER_CHANNEL_OPSET else 1]
    if x.spec.packed_axis == 1 and x.packing == channel_count:  # channels-last without padding needs no conversion
        grouped, axes = x.view_as_stored().view_with_shape(batch_size, pixel_count, num_groups, group_size), (1, 3)
    else:
        x = recorder.convert(x)
        grouped, axes = x.view_with_shape(batch_size, num_groups, group_size, pixel_count), (2, 3)
        operand_shape.append(1)
    operands = _reshape_operands(recorder, x, [scale, bias], operand_shape)
    execution = GLLayerNorm(recorder.backend, axes, epsilon, compute_dtype=STASH_DTYPES.get(stash_type))
    return recorder.apply(execution, grouped, *operands).view(x.spec)


register_op(
    OpDef(
        "InstanceNormalization",
        lower=lower_instance_norm,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.ACCUMULATES,
    )
)
register_op(
    OpDef(
        "GroupNormalization",
        lower=lower_group_norm,
        check_support=check_stash_type,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.ACCUMULATES,
    )
)
