"""The layout of one tile of a tiled copy: in the source, in shared memory and in the target.

A run is a contiguous range of elements. The target is written in aligned store units, and each run writes the units
that start in it, so it needs up to one unit of the next tile's elements. There are two methods:

- With a halo, the unit is a sector, and the tile also loads the start of the next tile.
- Without one, the unit is a vec4, and a run's last unit, its boundary unit, is gathered directly from the source.
  That loads the least, but a sector that two tiles write is slow.
"""

import math
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, round_up
from glbackend.executions.strided.iteration_space import UNBOUNDED, IterationSpace, get_source_order

_LONG_RUN_SECTORS = 10


class LoadLayout(NamedTuple):
    """A tile as runs of the source, which are read in whole vec4s. Axes are indices into the iteration space's."""

    run_axes: list[int]  # within a run
    outer_axes: list[int]  # that enumerate the runs
    run_vec4_count: int
    vec4_count: int  # in the whole tile, with its halo
    is_unaligned: bool  # a run may start or end within a vec4
    contiguous_length: int  # of the source's contiguous ranges, which may be several runs


class StoreLayout(NamedTuple):
    """A tile as runs of the target. Lengths are in elements."""

    run_rank: int  # this many leading axes of the iteration space are within a run
    run_length: int
    outer_axes: list[int]  # that enumerate the runs
    run_count: int
    run_vec4_count: int  # the maximum that a run writes from shared memory
    clip_limit: int
    unit_length: int
    run_alignment: int  # every run starts and ends at a multiple of this
    shares_sectors: bool  # with other tiles
    thread_alignment: int  # a run's first invocation starts at a multiple of this

    @property
    def has_boundary_units(self) -> bool:
        return self.run_alignment < self.unit_length


class Halo(NamedTuple):
    """The start of the next tile's runs."""

    axis: int  # that the runs end on
    depth: int  # in steps along `axis`
    step_axis: int  # `axis` or an axis inside it
    step_count: int  # along `step_axis`


class SharedLayout(NamedTuple):
    """A tile in shared memory."""

    strides: list[int]  # of each axis of the iteration space
    size: int  # in elements
    is_target_order: bool  # the target's innermost axis has a stride of 1; otherwise the source's has
    run_axes: list[tuple[int, int, int]]  # within a run of the target: size, shared stride and mask stride
    is_vec4_linear: bool  # no vec4 of the target crosses the end of the first of `run_axes`


class TileLayout(NamedTuple):
    loads: LoadLayout
    stores: StoreLayout
    halo: Halo | None
    shared: SharedLayout


def compute_tile_layout(space: IterationSpace, sizes: list[int], sector_length: int, use_halo: bool) -> TileLayout:
    """Lay out a tile of `sizes`. With `use_halo` the store unit is a sector, even where no halo is possible."""
    loads = _compute_load_layout(space, sizes)
    stores = _compute_store_layout(space, sizes, sector_length, sector_length if use_halo else 4)
    halo = _find_halo(space, sizes, loads, stores) if use_halo else None
    if halo is not None:  # the axes within the target's runs become outermost, so the halo's loads follow the tile's
        columns = [index for index in loads.outer_axes if index > halo.axis]
        rows = [index for index in range(halo.axis + 1) if index not in loads.run_axes]
        inner_axes = columns + rows[: rows.index(halo.step_axis)]
        halo_vec4_count = halo.step_count * loads.run_vec4_count * math.prod([sizes[index] for index in inner_axes])
        loads = loads._replace(outer_axes=columns + rows, vec4_count=loads.vec4_count + halo_vec4_count)
        length = sizes[halo.axis] * space.axes[halo.axis].target_stride
        run_vec4_count = max(2, round_up(length, sector_length) // 4)
        stores = stores._replace(run_rank=halo.axis + 1, run_length=length, run_vec4_count=run_vec4_count)
    return TileLayout(loads, stores, halo, compute_shared_layout(space, sizes, loads, stores, halo))


def list_load_axes(
    space: IterationSpace, sizes: list[int], loads: LoadLayout, shared: SharedLayout
) -> list[tuple[int, int, int]]:
    """Return the size, source stride and shared stride of each axis that enumerates a tile's loads."""
    run_axis = [(loads.run_vec4_count, 4, 4 * shared.strides[loads.run_axes[0]])] * (loads.run_vec4_count > 1)
    return run_axis + [(sizes[i], space.axes[i].source_stride, shared.strides[i]) for i in loads.outer_axes]


def _compute_load_layout(space: IterationSpace, sizes: list[int]) -> LoadLayout:
    axes, order = space.axes, get_source_order(space.axes)
    contiguous_length, run_length, is_unaligned, run_rank = 1, 1, True, 0
    for index in order:
        extent, stride, *_ = axes[index]
        if stride != contiguous_length:
            break
        contiguous_length *= sizes[index]
        if is_unaligned:  # a run ends as soon as it is whole vec4s, which allows any order in shared memory
            run_length, run_rank = contiguous_length, run_rank + 1
            tile_alignment = math.gcd(sizes[index], extent) * stride * (sizes[index] < extent)
            outer_strides = [axes[outer].source_stride for outer in order[run_rank:]]
            is_unaligned = math.gcd(space.source_offset, tile_alignment, *outer_strides) % 4 > 0
        if sizes[index] < extent:
            break
    outer_axes = [index for index in order[run_rank:] if sizes[index] > 1]
    run_vec4_count = ceil_div(run_length + 3 * is_unaligned, 4)
    vec4_count = run_vec4_count * math.prod([sizes[index] for index in outer_axes])
    return LoadLayout(order[:run_rank], outer_axes, run_vec4_count, vec4_count, is_unaligned, contiguous_length)


def _find_first_tiled_axis(space: IterationSpace, sizes: list[int]) -> int:
    return next((index for index, axis in enumerate(space.axes) if sizes[index] < axis.extent), len(sizes) - 1)


def _compute_store_layout(space: IterationSpace, sizes: list[int], sector_length: int, unit_length: int) -> StoreLayout:
    axes, last = space.axes, _find_first_tiled_axis(space, sizes)
    last -= last > 0 and sizes[last] == 1
    outer_axes = [index for index in range(last + 1, len(axes)) if sizes[index] > 1]
    # A run that includes the whole clipped axis skips the clipped elements through the target's own strides.
    clip_limit = space.clip_limit if any(axis.clip_stride for axis in axes[last:]) else UNBOUNDED
    tile_alignment = math.gcd(sizes[last], axes[last].extent) * axes[last].target_stride
    outer_strides = [axis.target_stride for axis in axes[last + 1 :]]
    run_alignment = math.gcd(sector_length, tile_alignment, clip_limit % UNBOUNDED, *outer_strides)
    run_count, run_length = math.prod([sizes[index] for index in outer_axes]), sizes[last] * axes[last].target_stride
    run_vec4_count = max(2, run_length // unit_length * unit_length // 4)  # the shader cannot divide by 1
    store_alignment, thread_alignment = max(unit_length, run_alignment), unit_length
    shares_sectors = store_alignment < sector_length
    if shares_sectors and run_length >= _LONG_RUN_SECTORS * sector_length:
        # At the cost of a few idle invocations, no two warps write the same sector.
        thread_alignment = sector_length
        run_vec4_count = round_up(4 * run_vec4_count + sector_length - store_alignment, sector_length) // 4
    return StoreLayout(
        last + 1, run_length, outer_axes, run_count, run_vec4_count,
        clip_limit, unit_length, run_alignment, shares_sectors, thread_alignment,
    )  # fmt: skip


def _find_halo(space: IterationSpace, sizes: list[int], loads: LoadLayout, stores: StoreLayout) -> Halo | None:
    """Return None if no sector is shared, or if the next tile starts along the source's runs or a clipped axis."""
    axes, last = space.axes, _find_first_tiled_axis(space, sizes)
    halo_length = stores.unit_length - stores.run_alignment
    if halo_length == 0 or axes[last].clip_stride:
        return None
    step_axis = max(index for index in range(last + 1) if axes[index].target_stride <= halo_length)
    depth = ceil_div(halo_length, axes[last].target_stride)
    rows = [index for index in range(last + 1) if index >= step_axis or index not in loads.run_axes]
    if any(abs(axes[i].source_stride) < max(2, loads.contiguous_length) or i in loads.run_axes for i in rows):
        return None
    if sizes[last] + depth > axes[last].extent:
        return None
    return Halo(last, depth, step_axis, ceil_div(halo_length, axes[step_axis].target_stride))


def compute_shared_layout(
    space: IterationSpace, sizes: list[int], loads: LoadLayout, stores: StoreLayout, halo: Halo | None, padding: int = 0
) -> SharedLayout:
    """Use the target's order, so that its runs have few axes. The source's run axes go first if a load crosses them.

    `padding` is added to the first stride that is free to change, which is otherwise made odd.
    """
    axes, strides, span, inner = space.axes, [0] * len(sizes), 1, loads.run_axes[0]
    crosses_axes = loads.is_unaligned or len(loads.run_axes) > 1 or sizes[inner] % 4
    # Adjacent loads would be 16 elements apart, and so use only two banks.
    has_conflicts = loads.run_vec4_count > 1 and axes[inner].target_stride == 4 and not axes[inner].clip_stride
    leading_axes = loads.run_axes if crosses_axes or has_conflicts else []
    for index in leading_axes:
        strides[index], span = axes[index].source_stride, 4 * loads.run_vec4_count
    for index, size in enumerate(sizes):
        if index in leading_axes or (size == 1 and index >= stores.run_rank):
            continue
        # An odd stride distributes adjacent invocations over the banks. A clipped axis must stay contiguous.
        follows_leading_axes = bool(leading_axes) and span == 4 * loads.run_vec4_count
        separates_threads = axes[index].source_stride < loads.contiguous_length or follows_leading_axes
        continues_clipped_axis = index > 0 and axes[index].clip_stride and axes[index - 1].clip_stride
        strides[index] = span
        if separates_threads and span > 4 and not continues_clipped_axis:
            strides[index], padding = span + padding if padding else span | 1, 0
        span = strides[index] * size
        if halo is not None and index == halo.axis:
            span += halo.step_count * strides[halo.step_axis]
    run_axes = _merge_run_axes(space, strides, stores)
    is_vec4_linear = len(run_axes) == 1 or all(
        axis.target_stride % 4 == 0 for axis in axes if axis.target_stride >= run_axes[0][0]
    )
    return SharedLayout(strides, span + 3 * loads.is_unaligned, not leading_axes, run_axes, is_vec4_linear)


def _merge_run_axes(space: IterationSpace, strides: list[int], stores: StoreLayout) -> list[tuple[int, int, int]]:
    """Merge the adjacent axes of a target run across which both the shared index and the mask index are linear."""
    merged = [(1, strides[0], space.axes[0].mask_stride)]  # each a period, a shared stride and a mask stride
    for axis, stride in zip(space.axes[1 : stores.run_rank], strides[1:], strict=False):
        period, inner_stride, inner_mask_stride = merged[-1]
        linear_strides = inner_stride * axis.target_stride, inner_mask_stride * axis.target_stride
        if (stride * period, axis.mask_stride * period) != linear_strides:
            merged.append((axis.target_stride, stride, axis.mask_stride))
    ends = [period for period, *_ in merged[1:]] + [stores.run_length]
    return [(end // period, stride, mask) for (period, stride, mask), end in zip(merged, ends, strict=True)]
