"""Selects the tile of a tiled copy, and the order in which workgroups process the tiles.

A small copy takes one default tile. A large one fits a tile to each of a few workgroup sizes and run lengths, and takes
the one with the fewest loads and the longest runs. `glbackend tune` can time the others, and the other tile order.
"""

import itertools
import math
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, round_up
from glbackend.core.spec import TensorSpec
from glbackend.executions.strided.iteration_space import CopyAxis, IterationSpace, get_source_order
from glbackend.executions.strided.tile_layout import TileLayout, compute_shared_layout, compute_tile_layout
from glbackend.runtime.recorder import Recorder

MIN_TUNED_ELEMENTS = 2**22  # comparing tiles takes about a millisecond, which only a large copy repays
_SECTOR_BYTES = 32  # the smallest memory transaction of a GPU
_COMPUTE_UNIT_SHARED_BYTES = 48 * 1024  # divided among the resident workgroups
_SHARED_ALLOCATION_BYTES = 256
_BANK_BYTES = 4
_WARP_SIZE = 32
_SMALL_RUN_LENGTH = 64
_RUN_LENGTHS = (16, 32, 64, 128, 256)  # in the target
_RUN_COST = 4  # of starting a contiguous run, in vec4 loads
_MAX_CANDIDATES = 4

type TileOrder = tuple[int, ...]  # the axes that have several tiles, the fastest-changing first


class TileBudget(NamedTuple):
    """The resources of one workgroup."""

    element_bytes: int  # in shared memory
    thread_count: int
    vec4s_per_thread: int
    resident_groups: int  # on one compute unit

    @property
    def vec4_count(self) -> int:
        return self.thread_count * self.vec4s_per_thread

    @property
    def shared_size(self) -> int:
        allocation_count = _COMPUTE_UNIT_SHARED_BYTES // self.resident_groups // _SHARED_ALLOCATION_BYTES
        return allocation_count * _SHARED_ALLOCATION_BYTES // self.element_bytes


# For small and for large copies, by `element_bytes`.
_SMALL_BUDGETS = {
    1: TileBudget(1, 256, 4, 8),
    2: TileBudget(2, 256, 3, 8),
    4: TileBudget(4, 256, 2, 6),
    8: TileBudget(8, 128, 2, 5),
}
_LARGE_BUDGETS = {
    1: [TileBudget(1, 512, 4, 4), TileBudget(1, 256, 5, 8)],
    2: [TileBudget(2, 512, 3, 4), TileBudget(2, 384, 3, 5)],
    4: [TileBudget(4, 256, 3, 4), TileBudget(4, 256, 2, 5)],
    8: [TileBudget(8, 128, 2, 5)],
}


class CopyTile(NamedTuple):
    sizes: list[int]  # along each axis of the iteration space
    counts: list[int]  # of tiles along each axis
    budget: TileBudget
    layout: TileLayout


def select_tile(
    recorder: Recorder, space: IterationSpace, source: TensorSpec, target: TensorSpec
) -> tuple[CopyTile, TileOrder]:
    itemsize = source.dtype.itemsize
    element_bytes = itemsize if recorder.backend.device.has_narrow_integers else max(4, itemsize)
    sector_length = max(4, _SECTOR_BYTES // itemsize)
    if target.size < MIN_TUNED_ELEMENTS:
        # Sectors that two tiles write cost little while the target fits in the cache, so there is no halo.
        tile = fit_tile(space, sector_length, _SMALL_RUN_LENGTH, _SMALL_BUDGETS[element_bytes], use_halo=False)
        return tile, _compute_interleaved_order(space, tile)
    tiles: dict[tuple[int, ...], CopyTile] = {}
    for budget, run_length in itertools.product(_LARGE_BUDGETS[element_bytes], _RUN_LENGTHS):
        tile = _fit_large_tile(space, sector_length, run_length, budget)
        tiles.setdefault((budget.vec4s_per_thread, *tile.sizes), tile)
    candidates = sorted(tiles, key=lambda candidate: _estimate_cost(tiles[candidate]))[:_MAX_CANDIDATES]
    key = tuple(map(tuple, space.axes)), itemsize, source.storage, target.storage
    tile = tiles[recorder.choose("copy_tile", key, candidates)]
    return tile, recorder.choose("copy_order", (*key, tuple(tile.sizes)), _list_orders(space, tile))


def _estimate_cost(tile: CopyTile) -> int:
    """Count the loads of the whole copy, those of idle invocations included, and its runs in both tensors."""
    loads, stores, _, _ = tile.layout
    run_length = math.prod([tile.sizes[index] for index in loads.run_axes])
    source_run_count = loads.vec4_count // loads.run_vec4_count * run_length // loads.contiguous_length
    # A run that shares its first and last sectors with other tiles counts once more for each.
    target_run_count = stores.run_count * (1 + 2 * stores.shares_sectors)
    return math.prod(tile.counts) * (tile.budget.vec4_count + _RUN_COST * (source_run_count + target_run_count))


def _compute_interleaved_order(space: IterationSpace, tile: CopyTile) -> TileOrder:
    """Start with the innermost tiled axes of both tensors, so that concurrent tiles are adjacent in both."""
    tiled_axes = [index for index, count in enumerate(tile.counts) if count > 1] or [0]
    source_innermost = min(tiled_axes, key=get_source_order(space.axes).index)
    innermost = sorted([tiled_axes[0], source_innermost], key=tile.counts.__getitem__)
    return tuple(dict.fromkeys([*innermost, *tiled_axes]))


def _list_orders(space: IterationSpace, tile: CopyTile) -> list[TileOrder]:
    """Return the interleaved order and the source's order, the likelier best first."""
    axes_by_source = get_source_order(space.axes)
    interleaved = _compute_interleaved_order(space, tile)
    orders = list(dict.fromkeys([interleaved, tuple(sorted(interleaved, key=axes_by_source.index))]))
    # A tile that spans the source's outermost axis reads from many pages, which the source's order keeps in the TLB.
    # Aligned tiles keep the interleaved order, since their short runs rely on concurrent tiles to fill cache lines.
    spans_source = axes_by_source[-1] == 0 and tile.counts[0] == 1
    return orders[::-1] if spans_source and tile.layout.stores.has_boundary_units else orders


def _fit_large_tile(space: IterationSpace, sector_length: int, run_length: int, budget: TileBudget) -> CopyTile:
    """Use a halo where one is possible. Drop the warps that would be idle, so that more workgroups are resident."""
    tile = fit_tile(space, sector_length, run_length, budget, use_halo=True)
    if tile.layout.halo is None and tile.layout.stores.has_boundary_units:
        tile = fit_tile(space, sector_length, run_length, budget, use_halo=False)
    tile = _pad_to_odd_words(space, tile)
    thread_count = round_up(ceil_div(_count_vec4s(tile.layout), budget.vec4s_per_thread), _WARP_SIZE)
    shared_bytes = round_up(tile.layout.shared.size * budget.element_bytes, _SHARED_ALLOCATION_BYTES)
    resident_groups = min(
        budget.resident_groups * budget.thread_count // thread_count, _COMPUTE_UNIT_SHARED_BYTES // shared_bytes
    )
    return tile._replace(budget=budget._replace(thread_count=thread_count, resident_groups=resident_groups))


def _pad_to_odd_words(space: IterationSpace, tile: CopyTile) -> CopyTile:
    """Avoid bank conflicts between elements of 1 or 2 bytes, if each source run is one vec4.

    Adjacent invocations are then one stride apart, which must be an odd number of bank words, not of elements.
    """
    loads, stores, halo, shared = tile.layout
    if tile.budget.element_bytes >= _BANK_BYTES or loads.run_vec4_count > 1:
        return tile
    padded = compute_shared_layout(space, tile.sizes, loads, stores, halo, _BANK_BYTES // tile.budget.element_bytes)
    is_usable = padded.size <= tile.budget.shared_size and len(padded.run_axes) <= len(shared.run_axes)
    return tile._replace(layout=tile.layout._replace(shared=padded)) if is_usable else tile


def fit_tile(
    space: IterationSpace, sector_length: int, run_length: int, budget: TileBudget, use_halo: bool
) -> CopyTile:
    """Return the largest tile within `budget` whose target runs have about `run_length` elements."""
    volume = 4 * budget.vec4_count
    while True:
        sizes = _compute_tile_sizes(space.axes, volume, run_length, sector_length)
        layout = compute_tile_layout(space, sizes, sector_length, use_halo)
        usage = max(_count_vec4s(layout) / budget.vec4_count, layout.shared.size / budget.shared_size)
        if usage <= 1:
            counts = [ceil_div(axis.extent, size) for axis, size in zip(space.axes, sizes, strict=True)]
            return CopyTile(sizes, counts, budget, layout)
        volume = max(1, int(math.prod(sizes) / min(usage, 1.25) - 0.5))


def _count_vec4s(layout: TileLayout) -> int:
    """Return the larger of a tile's load count and store count."""
    return max(layout.loads.vec4_count, layout.stores.run_count * layout.stores.run_vec4_count)


def _compute_tile_sizes(axes: list[CopyAxis], volume: int, run_length: int, sector_length: int) -> list[int]:
    """Grow a tile up to `volume` elements: along the target to `run_length`, then the source, then the target again."""
    sizes = [1] * len(axes)

    def grow_axis(index: int, max_size: int) -> bool:
        """Return whether the tile now spans the axis."""
        extent, source_stride, target_stride, *_ = axes[index]
        max_size = max(sizes[index], min(max_size, volume * sizes[index] // math.prod(sizes)))
        alignment = min(math.gcd(sector_length, source_stride), math.gcd(sector_length, target_stride))
        step = math.gcd(extent, sector_length // alignment)  # keeps sectors whole
        step = step if step <= max_size else 1
        tile_count = ceil_div(extent, max_size // step * step)
        sizes[index] = round_up(ceil_div(extent, tile_count), step)
        return sizes[index] == extent

    for index, axis in enumerate(axes):
        size = ceil_div(run_length, axis.target_stride)
        if not grow_axis(index, axis.extent if 2 * axis.extent <= 3 * size else size):
            break
    for order in (get_source_order(axes), range(len(axes))):
        for index in order:
            if not grow_axis(index, axes[index].extent):
                break
    return sizes
