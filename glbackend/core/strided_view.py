"""Strided views of tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from glbackend.core.spec import Shape, TensorSpec, compute_strides
from glbackend.core.tensor import Tensor


class AxisPacking(NamedTuple):
    """The addressing of a view's axis that is packed, and therefore has no single stride.

    Coordinate c is index p = start + c·step of the tensor's packed axis, and adds
    p // width · group_stride + p % width to the stored index.
    """

    axis: int
    width: int
    group_stride: int
    start: int = 0
    step: int = 1


class StridedView(NamedTuple):
    """Element (c₀, c₁, …) is stored element offset + Σ cᵢ·stridesᵢ of `tensor`, plus the term of `axis_packing`."""

    tensor: Tensor
    shape: Shape
    strides: Shape
    offset: int = 0
    axis_packing: AxisPacking | None = None

    @staticmethod
    def from_tensor(tensor: Tensor) -> StridedView:
        """Return the view of all elements of `tensor`."""
        spec = tensor.spec
        strides = list(compute_strides(spec.stored_shape))[: len(spec.shape)]
        axis_packing = None
        if spec.packing > 1:
            axis = spec.packed_axis
            if spec.shape[axis] <= spec.packing or math.prod(spec.shape[axis + 1 :]) == 1:
                strides[axis] = 1  # there is one group, or the groups are adjacent
            else:
                axis_packing = AxisPacking(axis, spec.packing, strides[axis])
                strides[axis] = 0
        return StridedView(tensor, spec.shape, tuple(strides), 0, axis_packing)

    def permute_axes(self, dims: Sequence[int]) -> StridedView:
        axis_packing = self.axis_packing and self.axis_packing._replace(axis=list(dims).index(self.axis_packing.axis))
        shape, strides = tuple(self.shape[axis] for axis in dims), tuple(self.strides[axis] for axis in dims)
        return StridedView(self.tensor, shape, strides, self.offset, axis_packing)

    def broadcast_to(self, shape: Shape) -> StridedView:
        if shape == self.shape:
            return self
        new_axis_count = len(shape) - len(self.shape)
        strides = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True))
        axis_packing = self.axis_packing
        if axis_packing is not None:
            axis_packing = axis_packing._replace(
                axis=axis_packing.axis + new_axis_count,
                step=0 if self.shape[axis_packing.axis] == 1 else axis_packing.step,
            )
        return StridedView(self.tensor, shape, (0,) * new_axis_count + tuple(strides), self.offset, axis_packing)

    def slice_axis(self, axis: int, start: int, count: int, step: int = 1) -> StridedView:
        """Select `count` indices from `start`, which must be in range, along `axis`."""
        shape, strides = list(self.shape), list(self.strides)
        step = step if step == 1 or count > 1 else 1
        start = start if count else 0
        offset = self.offset + start * strides[axis]
        shape[axis], strides[axis] = count, strides[axis] * step
        axis_packing = self.axis_packing
        if axis_packing is not None and axis_packing.axis == axis:
            axis_packing = axis_packing._replace(
                start=axis_packing.start + start * axis_packing.step, step=axis_packing.step * step
            )
        return StridedView(self.tensor, tuple(shape), tuple(strides), offset, axis_packing)


def is_viewable_as(source: StridedView, spec: TensorSpec) -> bool:
    """Whether the memory of `source` already has the layout of `spec`, so that a view can replace a copy."""
    source_spec = source.tensor.spec
    if source.axis_packing or source.offset or source_spec.storage != spec.storage:
        return False
    if not source_spec.stored_size == source_spec.size == spec.size == spec.stored_size:
        return False
    target = StridedView.from_tensor(source.tensor.view(spec))
    pairs = zip(spec.shape, source.strides, target.strides, strict=True)
    return target.axis_packing is None and all(size == 1 or stride == other for size, stride, other in pairs)
