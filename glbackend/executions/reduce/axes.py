"""Partitions a tensor's stored axes into kept and reduced axes, and coalesces adjacent ones."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, find_alignment
from glbackend.core.spec import MAX_ELEMENTS, TensorSpec, compute_strides
from glbackend.shader.params import Divisor, Param


class StoredAxis(NamedTuple):
    extent: int
    stride: int
    # Its stride in the index along the one logical axis that the shader tracks: a padded axis, whose padding lanes
    # must be masked, or the axis of an arg reduction.
    index_stride: int = 0


class ReductionAxes(NamedTuple):
    kept: list[StoredAxis]
    reduced: list[StoredAxis]
    kept_index_limit: int = MAX_ELEMENTS  # tracked indices from this one on are padding lanes
    reduced_index_limit: int = MAX_ELEMENTS

    @property
    def has_contiguous_runs(self) -> bool:
        """Whether the reduced elements lie in contiguous runs."""
        return self.reduced[-1].stride == 1

    @property
    def has_vectorized_outputs(self) -> bool:
        """Whether each vec4 of the input holds one element for each output of a vec4."""
        inner = self.kept[-1]
        is_aligned = inner.extent % 4 == 0 or len(self.kept) == 1
        return inner.stride == 1 and is_aligned and all(axis.stride % 4 == 0 for axis in self.kept[:-1] + self.reduced)

    @property
    def output_count(self) -> int:
        return math.prod(axis.extent for axis in self.kept)

    @property
    def output_vec4_count(self) -> int:
        return ceil_div(self.output_count, 4)

    @property
    def load_count(self) -> int:
        """The number of loads for one output."""
        return math.prod(self._load_extents)

    @property
    def _load_extents(self) -> list[int]:
        """The reduced extents, with a contiguous run counted in the vec4s that it can overlap."""
        extents = [axis.extent for axis in self.reduced]
        if self.has_contiguous_runs and extents[-1]:
            extents[-1] = ceil_div(extents[-1] + 4 - self._run_alignment, 4)
        return extents

    @property
    def _run_alignment(self) -> int:
        return find_alignment(4, *(axis.stride for axis in self.kept + self.reduced[:-1]))

    def make_partials_axes(self, chunk_count: int) -> "ReductionAxes":
        """Return the axes that reduce `chunk_count` partial results, each padded to a multiple of four outputs."""
        strides = compute_strides(tuple(axis.extent for axis in self.kept))
        kept = _coalesce_axes([axis._replace(stride=stride) for axis, stride in zip(self.kept, strides, strict=True)])
        chunk_axis = StoredAxis(chunk_count, 4 * self.output_vec4_count)
        return ReductionAxes([*kept[:-1], kept[-1]._replace(stride=1)], [chunk_axis], self.kept_index_limit)

    def get_defines(self) -> dict[str, object]:
        is_aligned = find_alignment(self._run_alignment, self.reduced[-1].extent, self.reduced_index_limit) == 4
        return {
            "KEPT_RANK": len(self.kept),
            "REDUCED_RANK": len(self.reduced),
            "CONTIGUOUS_RUNS": self.has_contiguous_runs,
            "UNALIGNED_RUNS": self.has_contiguous_runs and not is_aligned,
            "VECTORIZED_OUTPUTS": self.has_vectorized_outputs,
        }

    def get_params(self) -> dict[str, Param]:
        return {
            "output_vec4_count": self.output_vec4_count,
            "load_count": self.load_count,
            "run_length": self.reduced[-1].extent,
            "kept_index_limit": self.kept_index_limit,
            "reduced_index_limit": self.reduced_index_limit,
            "kept_extents": [Divisor(axis.extent) for axis in self.kept],
            "kept_strides": [axis.stride for axis in self.kept],
            "kept_index_strides": [axis.index_stride for axis in self.kept],
            "reduced_extents": [Divisor(extent) for extent in self._load_extents],
            "reduced_strides": [axis.stride for axis in self.reduced],
            "reduced_index_strides": [axis.index_stride for axis in self.reduced],
        }


def partition_axes(x: TensorSpec, reduced_axes: Collection[int], is_arg_reduction: bool = False) -> ReductionAxes:
    """Split the stored axes of `x`. An arg reduction has one reduced axis, and tracks the index along it."""
    is_padded = x.stored_size != x.size
    tracked_axes = {*([x.packed_axis] if is_padded else []), *(reduced_axes if is_arg_reduction else [])}
    strides = compute_strides(x.stored_shape)
    stored = [(axis, StoredAxis(size, strides[axis], int(axis in tracked_axes))) for axis, size in enumerate(x.shape)]
    limits = {}
    if x.packing > 1:
        axis, unpacked = stored[x.packed_axis]
        group_count = x.stored_shape[axis]
        stored[axis] = (axis, StoredAxis(group_count, unpacked.stride, unpacked.index_stride * x.packing))
        lane_count = unpacked.extent if axis in reduced_axes and group_count == 1 else x.packing
        stored.append((axis, StoredAxis(lane_count, 1, unpacked.index_stride)))
        if is_padded:
            limits["reduced_index_limit" if axis in reduced_axes else "kept_index_limit"] = unpacked.extent
    return ReductionAxes(
        _coalesce_axes([stored_axis for axis, stored_axis in stored if axis not in reduced_axes]),
        _coalesce_axes([stored_axis for axis, stored_axis in stored if axis in reduced_axes]),
        **limits,
    )


def _coalesce_axes(axes: Sequence[StoredAxis]) -> list[StoredAxis]:
    coalesced: list[StoredAxis] = []
    for axis in axes:
        if coalesced and coalesced[-1][1:] == (axis.stride * axis.extent, axis.index_stride * axis.extent):
            coalesced[-1] = axis._replace(extent=coalesced[-1].extent * axis.extent)
        elif axis.extent != 1:
            coalesced.append(axis)
    return coalesced or [StoredAxis(1, 0)]


def infer_reduced_spec(x: TensorSpec, reduced_axes: Collection[int], keepdims: bool) -> TensorSpec:
    """Return the result's spec in the kernel's own layout: it stays packed unless the packed axis is reduced."""
    axes = [axis for axis in range(len(x.shape)) if keepdims or axis not in reduced_axes]
    y = TensorSpec(tuple(1 if axis in reduced_axes else x.shape[axis] for axis in axes), x.dtype, x.storage)
    return (
        y if x.packing == 1 or x.packed_axis in reduced_axes else y.with_packing(x.packing, axes.index(x.packed_axis))
    )
