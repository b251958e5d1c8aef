"""DepthToSpace and SpaceToDepth, which move blocks of pixels between the spatial axes and the channels."""

import math
from collections.abc import Sequence

from glbackend.core.spec import (
    TensorSpec,
    compute_strides,
)
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.strided.layout import is_channels_last
from glbackend.ops.attributes import restrict_attributes
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder

# As in einops, each axis is a string of its factors, outermost first. i and j are the row and column within a block.
_DEPTH_AXES = {"DCR": ("n", "ijc", "h", "w"), "CRD": ("n", "cij", "h", "w")}
_SPACE_AXES = ("n", "c", "hi", "wj")


def lower_depth_to_space(recorder: Recorder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    return _rearrange_axes(recorder, x, _DEPTH_AXES[mode], _SPACE_AXES, blocksize)


def lower_space_to_depth(recorder: Recorder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    return _rearrange_axes(recorder, x, _SPACE_AXES, _DEPTH_AXES[mode], blocksize)


def _rearrange_axes(
    recorder: Recorder, x: Tensor, x_axes: Sequence[str], y_axes: Sequence[str], blocksize: int
) -> Tensor:
    if blocksize < 1:
        raise InvalidArgumentError(f"blocksize must be 1 or more, not {blocksize}")
    divisors = [blocksize ** (len(factors) - 1) for factors in x_axes]
    if x.ndim != 4 or any(size % divisor for size, divisor in zip(x.shape, divisors, strict=True)):
        raise InvalidArgumentError(
            f"with blocksize {blocksize}, x must have 4 sizes that are multiples of {divisors}, not {list(x.shape)}"
        )
    x = x if is_channels_last(x.spec) else recorder.convert(x)
    extents: dict[str, int] = {}
    strides: dict[str, int] = {}
    x_strides = StridedView.from_tensor(x).strides
    for factors, size, divisor, stride in zip(x_axes, x.shape, divisors, x_strides, strict=True):
        factor_sizes = tuple(blocksize if factor in "ij" else size // divisor for factor in factors)
        extents.update(zip(factors, factor_sizes, strict=True))
        strides.update(zip(factors, (stride * step for step in compute_strides(factor_sizes)), strict=True))
    spec = TensorSpec(tuple(math.prod(extents[factor] for factor in factors) for factors in y_axes), x.dtype)
    if x.packing > 1 and spec.shape[1] % 4 == 0:
        spec, y_axes = spec.to_channels_last(), (y_axes[0], *y_axes[2:], y_axes[1])
    order = "".join(y_axes)
    source = StridedView(x, tuple(extents[factor] for factor in order), tuple(strides[factor] for factor in order))
    return recorder.convert(source).view(spec)


for _name, _lower in [("DepthToSpace", lower_depth_to_space), ("SpaceToDepth", lower_space_to_depth)]:
    register_op(
        OpDef(
            _name,
            lower=_lower,
            check_support=restrict_attributes(mode=_DEPTH_AXES),
            dtype=input_dtype(),
            rank=4,
            properties=OpProperty.ANY_LAYOUT | OpProperty.PRESERVES_RANGE,
        )
    )
