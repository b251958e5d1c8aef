"""The elements that basic indexing, transposition and broadcasting select from a tensor."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from glbackend.core.spec import Shape
from glbackend.core.strided_view import StridedView


class IndexRange(NamedTuple):
    """Like `range`, but its integers may be symbolic."""

    start: int
    length: int
    step: int = 1

    def to_range(self) -> range:
        return range(self.start, self.start + self.length * self.step, self.step)


type SelectionStructure = tuple[int, tuple[int | None, ...]]  # the rank of the base, and `axes`


@dataclasses.dataclass(frozen=True)
class Selection:
    """`ranges` holds the selected indices of each axis of `base_shape`.

    Result axis i has size `shape[i]` and iterates over `ranges[axes[i]]`; it is a new or broadcast axis if `axes[i]`
    is None. A base axis that `axes` omits has one selected index.
    """

    base_shape: Shape
    ranges: tuple[IndexRange, ...]
    axes: tuple[int | None, ...]
    shape: Shape

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.base_shape, self.ranges, self.axes, self.shape))  # every eager use of a view needs it

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def select_all(shape: Shape) -> Selection:
        return Selection(shape, tuple([IndexRange(0, size) for size in shape]), tuple(range(len(shape))), shape)

    def split_integers(self) -> tuple[SelectionStructure, list[int]]:
        """Return what a symbolic plan is keyed by, and the integers that may be its symbols."""
        integers = [*self.base_shape, *self.shape]
        for indices in self.ranges:
            integers += indices
        return (len(self.base_shape), self.axes), integers

    @staticmethod
    def join_integers(structure: SelectionStructure, integers: Iterator[int]) -> Selection:
        """Invert `split_integers`, and consume only this selection's `integers`."""
        rank, axes = structure
        base_shape, shape = tuple(islice(integers, rank)), tuple(islice(integers, len(axes)))
        return Selection(base_shape, tuple([IndexRange(*islice(integers, 3)) for _ in range(rank)]), axes, shape)

    @functools.cached_property
    def is_reshape(self) -> bool:
        """Whether the result holds every element of the base once, in C order."""
        order = [axis for axis, size in zip(self.axes, self.shape, strict=True) if axis is not None and size > 1]
        return (
            self.ranges == Selection.select_all(self.base_shape).ranges
            and math.prod(self.shape) == math.prod(self.base_shape)
            and order == sorted(order)
        )

    def apply_index(self, items: Sequence[int | range | None]) -> Selection:
        """Apply an in-range index or range to each axis. None inserts an axis."""
        ranges = list(self.ranges)
        axes: list[int | None] = []
        shape = []
        old_axes = iter(self.axes)
        for item in items:
            axis = None if item is None else next(old_axes)
            indices = item if isinstance(item, range) else range(item or 0, (item or 0) + 1)
            if axis is not None:
                old = ranges[axis]
                start = old.start + old.step * indices[0] if indices else 0
                step = old.step * indices.step if len(indices) > 1 else 1
                ranges[axis] = IndexRange(start, len(indices), step)
            if not isinstance(item, int):
                axes.append(axis)
                shape.append(len(indices))
        return Selection(self.base_shape, tuple(ranges), tuple(axes), tuple(shape))

    def permute_axes(self, dims: Sequence[int]) -> Selection:
        return Selection(
            self.base_shape, self.ranges, tuple(self.axes[i] for i in dims), tuple(self.shape[i] for i in dims)
        )

    def broadcast_to(self, shape: Shape) -> Selection:
        axes = (None if size == 1 else axis for axis, size in zip(self.axes, self.shape, strict=True))
        return Selection(self.base_shape, self.ranges, (None,) * (len(shape) - len(self.shape)) + tuple(axes), shape)

    def is_disjoint(self, other: Selection) -> bool:
        """Whether no element is in both selections, which must have the same `base_shape`."""
        pairs = zip(map(IndexRange.to_range, self.ranges), map(IndexRange.to_range, other.ranges), strict=True)
        return any(not any(index in b for index in a) for a, b in pairs)

    def select_from(self, base: StridedView) -> StridedView:
        """Return the selected elements of `base`, whose shape is `base_shape`."""
        for axis, indices in enumerate(self.ranges):
            base = base.slice_axis(axis, *indices)
        offset, axis_packing = base.offset, base.axis_packing
        if axis_packing is not None and axis_packing.axis in self.axes:
            axis_packing = axis_packing._replace(axis=self.axes.index(axis_packing.axis))
        elif axis_packing is not None:
            group, lane = divmod(axis_packing.start, axis_packing.width)
            offset, axis_packing = offset + group * axis_packing.group_stride + lane, None
        strides = tuple(0 if axis is None else base.strides[axis] for axis in self.axes)
        return StridedView(base.tensor, self.shape, strides, offset, axis_packing)
