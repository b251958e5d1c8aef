"""The iteration space of a copy: axes along which both the source index and the target index are affine."""

from typing import NamedTuple

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import TensorSpec, compute_strides
from glbackend.core.strided_view import StridedView

UNBOUNDED = 2**31 - 1


class CopyAxis(NamedTuple):
    """An extent, and the strides of four affine indices."""

    extent: int
    source_stride: int  # of the stored index in the source
    target_stride: int  # of the stored index in the target
    clip_stride: int = 0  # from `clip_limit`, the source's last group extends past the target, and is not written
    mask_stride: int = 0  # from `mask_limit`, the target's elements are padding lanes, and are written as zeros


class IterationSpace(NamedTuple):
    axes: list[CopyAxis]  # the target's innermost first
    source_offset: int
    clip_limit: int
    mask_limit: int


class _AxisStorage(NamedTuple):
    """How the source or the target stores one logical axis."""

    width: int
    lane_stride: int
    group_stride: int

    def get_stride(self, step: int) -> int:
        return step * self.lane_stride if step < self.width else step // self.width * self.group_stride


def make_iteration_space(source: StridedView, target: TensorSpec) -> IterationSpace | None:
    """Factor each packed axis into groups and lanes.

    Return None unless the source's packed axis starts on a group boundary and has a step of 1.
    """
    packing, offset = source.axis_packing, source.offset
    if packing is not None:
        if packing.step != 1 or packing.start % packing.width:
            return None
        offset += packing.start // packing.width * packing.group_stride
    clip_limit = mask_limit = UNBOUNDED
    axes = []
    for axis, (size, stride) in enumerate(zip(target.shape, compute_strides(target.stored_shape), strict=False)):
        source_axis = _AxisStorage(1, 0, source.strides[axis])
        if packing is not None and packing.axis == axis:
            source_axis = _AxisStorage(packing.width, 1, packing.group_stride)
        target_axis = _AxisStorage(target.packing if axis == target.packed_axis else 1, 1, stride)
        group_count = ceil_div(size, target_axis.width)
        length = group_count * target_axis.width
        if group_count == 1 and length > 1:  # the only width that need not be a power of two
            target_axis, group_count, stride = _AxisStorage(1, 0, 1), length, 1
        steps = sorted({int(step) for step in (1, source_axis.width, target_axis.width) if step < length})
        is_clipped, is_padded = bool(steps) and length % steps[-1] > 0, length > size
        for step, end in zip(steps, [*steps[1:], length], strict=False):
            source_stride, target_stride = source_axis.get_stride(step), target_axis.get_stride(step)
            clip_stride = target_stride if is_clipped and step >= target_axis.width else 0
            axes.append(CopyAxis(ceil_div(end, step), source_stride, target_stride, clip_stride, step * is_padded))
        clip_limit = group_count * stride if is_clipped else clip_limit
        mask_limit = size if is_padded else mask_limit
    return IterationSpace(_merge_axes(axes), offset, clip_limit, mask_limit)


def get_source_order(axes: list[CopyAxis]) -> list[int]:
    """Return the indices of `axes`, the source's innermost first."""
    return sorted(range(len(axes)), key=lambda index: abs(axes[index].source_stride) or UNBOUNDED)


def _merge_axes(axes: list[CopyAxis]) -> list[CopyAxis]:
    merged: list[CopyAxis] = []
    for axis in sorted(axes, key=lambda axis: axis.target_stride):
        if merged and axis[1:] == tuple(stride * merged[-1].extent for stride in merged[-1][1:]):
            merged[-1] = merged[-1]._replace(extent=merged[-1].extent * axis.extent)
        else:
            merged.append(axis)
    return merged
