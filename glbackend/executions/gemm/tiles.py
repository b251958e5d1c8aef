"""The cost model that ranks a GEMM's tiles and split-K counts by its shape and the device."""

import functools
import itertools
import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glbackend.core.integer_math import ceil_div
from glbackend.gl.device import Device

type RowKind = Literal["fixed", "tokens", "pixels"]  # a GEMM has a fixed number of rows, or a dynamic number of these


class GemmProblem(NamedTuple):
    """`batch_count` multiplications of [m, k] by [k, n]. Tuning files store the fields in this order."""

    batch_count: int
    m: int
    n: int
    k: int


class GemmTile(NamedTuple):
    """The defines of gemm/tiled.comp, which describes them. Tuning files store the fields in this order."""

    m: int
    n: int
    thread_m: int
    thread_n: int
    k_slices: int = 1
    slice_vec4_count: int = 4
    store_passes: int = 1
    buffer_count: int = 1

    @property
    def local_size(self) -> int:
        return self.m // self.thread_m * (self.n // self.thread_n) * self.k_slices

    @property
    def k_vec4_count(self) -> int:
        """The length of a K tile in vec4s."""
        return self.k_slices * self.slice_vec4_count

    def fits_device(self, device: Device, itemsize: int) -> bool:
        operand_vec4_count = self.m * (self.k_vec4_count | 1) + self.k_vec4_count * self.n
        sums_per_pass = ceil_div(self.thread_m * self.thread_n // 4, self.store_passes)
        reduction_vec4_count = self.local_size * sums_per_pass if self.k_slices > 1 else 0
        shared_bytes = max(self.buffer_count * operand_vec4_count, reduction_vec4_count) * 4 * itemsize
        return shared_bytes <= device.max_shared_bytes and self.local_size <= device.max_local_size

    def get_defines(self) -> dict[str, object]:
        return dict(zip(_TILE_DEFINES, self, strict=True))


_TILE_DEFINES = (
    "TILE_M", "TILE_N", "THREAD_TILE_M", "THREAD_TILE_N", "K_SLICES", "SLICE_VEC4S", "STORE_PASSES", "BUFFER_COUNT",
)  # fmt: skip

GemmSchedule = tuple[GemmTile, int]  # a tile and a split-K count


class TileCost(NamedTuple):
    """Microseconds on one compute unit. Co-resident workgroups overlap their latency, but not their compute time."""

    resident_groups: int
    latency_per_k_tile: float
    fixed_latency: float
    compute_per_k_tile: float
    fixed_compute: float


class SplitKCost(NamedTuple):
    """Microseconds that the reduction of split-K partial sums adds."""

    fixed: float
    per_split: float
    per_partial_sum: float  # on one compute unit


# Fitted by benchmarks/tiles.py on an H100. Other GPUs differ in scale, which changes the ranking little.
GPU_TILES = {
    GemmTile(8, 16, 2, 4, k_slices=16): TileCost(7, 0.0, 0.45, 0.74, 0.67),
    GemmTile(8, 32, 2, 4, k_slices=8): TileCost(2, 0.24, 0.58, 0.38, 0.0),
    GemmTile(16, 32, 4, 4, k_slices=16, slice_vec4_count=2): TileCost(1, 0.78, 0.93, 0.0, 0.0),
    GemmTile(20, 32, 5, 4, k_slices=16, slice_vec4_count=2): TileCost(1, 1.0, 0.82, 0.0, 0.0),
    GemmTile(24, 32, 3, 4, k_slices=4): TileCost(3, 0.25, 0.67, 0.37, 0.03),
    GemmTile(32, 8, 2, 4, k_slices=8): TileCost(2, 0.2, 0.39, 0.46, 0.09),
    GemmTile(32, 32, 4, 4, k_slices=2): TileCost(5, 0.34, 1.21, 0.18, 0.0),
    GemmTile(40, 32, 5, 4, k_slices=4): TileCost(2, 0.33, 1.18, 0.51, 0.0),
    GemmTile(64, 16, 2, 4): TileCost(6, 0.27, 0.17, 0.14, 0.1),
    GemmTile(64, 32, 4, 4, slice_vec4_count=2): TileCost(6, 0.26, 0.29, 0.1, 0.18),
    GemmTile(64, 64, 4, 4): TileCost(3, 0.22, 1.2, 0.41, 0.16),
    GemmTile(96, 64, 6, 4, slice_vec4_count=8, store_passes=2): TileCost(2, 0.43, 3.22, 1.14, 0.0),
    GemmTile(128, 128, 8, 8, store_passes=2, buffer_count=2): TileCost(2, 0.04, 6.17, 1.7, 1.52),
    GemmTile(14, 32, 7, 4, k_slices=16): TileCost(7, 0.06, 2.0, 1.19, 1.24),
    GemmTile(16, 16, 4, 4, k_slices=16): TileCost(7, 0.04, 0.61, 0.89, 1.0),
    GemmTile(16, 32, 2, 4, k_slices=4): TileCost(3, 0.29, 0.5, 0.26, 0.05),
    GemmTile(24, 32, 6, 4, k_slices=16, slice_vec4_count=2): TileCost(1, 1.12, 0.86, 0.0, 0.0),
    GemmTile(32, 32, 4, 4, k_slices=8): TileCost(8, 0.05, 0.0, 1.16, 1.05),
    GemmTile(32, 64, 4, 4, k_slices=2): TileCost(3, 0.25, 1.23, 0.42, 0.0),
    GemmTile(32, 64, 4, 4, k_slices=4): TileCost(4, 0.04, 0.0, 1.09, 0.95),
    GemmTile(40, 64, 5, 4, k_slices=2): TileCost(2, 0.27, 1.42, 0.48, 0.0),
    GemmTile(48, 32, 6, 4, k_slices=4): TileCost(2, 0.38, 1.43, 0.57, 0.0),
    GemmTile(48, 64, 6, 4, k_slices=2): TileCost(2, 0.32, 1.57, 0.56, 0.0),
    GemmTile(56, 64, 7, 4, k_slices=4, store_passes=2): TileCost(5, 0.07, 0.0, 1.71, 1.63),
    GemmTile(128, 8, 2, 4): TileCost(4, 0.3, 0.08, 0.2, 0.12),
}
# With dynamic shapes, a model would compile every tile, at about 0.1 s each. So one tile serves most sizes of a layer.
_NARROW_TILE, _GENERAL_TILE = GemmTile(64, 16, 2, 4), GemmTile(32, 32, 4, 4, k_slices=2)
_FEW_ROWS_TILE = GemmTile(16, 32, 4, 4, k_slices=16, slice_vec4_count=2)
_MAX_FEW_TOKENS = 128  # short texts are common, and small images are not
_LARGE_TILE, _MIN_LARGE_SIDE = GemmTile(128, 128, 8, 8, store_passes=2, buffer_count=2), 768
_MIN_LARGE_MACS_PER_UNIT = 2**25
SPLIT_K_COST = SplitKCost(4.6, 0.15, 2e-4)
DISPATCH_COST = 4.5  # microseconds
SPLIT_K_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16)
_SOFTWARE_LOAD_COST = 8  # on llvmpipe, a vec4 load takes as long as this many vec4-by-scalar multiplications
_MIN_SPECIALIZED_MACS = 2**24  # a smaller GEMM does not amortise compiling another program


def estimate_schedule_cost(
    problem: GemmProblem,
    tile: GemmTile,
    split_k_count: int,
    cost: TileCost,
    compute_units: int,
    split_k_cost: SplitKCost = SPLIT_K_COST,
) -> float:
    """Return microseconds, excluding `DISPATCH_COST`. It broadcasts over arrays of tiles, splits and costs."""
    batch_count, m, n, k = problem
    groups_per_unit = ceil_div(batch_count * ceil_div(m, tile.m) * ceil_div(n, tile.n) * split_k_count, compute_units)
    k_tile_count = ceil_div(k, 4 * tile.k_vec4_count * split_k_count)
    wave_count = ceil_div(groups_per_unit, cost.resident_groups)
    latency = wave_count * (k_tile_count * cost.latency_per_k_tile + cost.fixed_latency)
    compute = groups_per_unit * (k_tile_count * cost.compute_per_k_tile + cost.fixed_compute)
    per_split = split_k_cost.per_split + split_k_cost.per_partial_sum * batch_count * m * n / compute_units
    return latency + compute + (split_k_count > 1) * (split_k_cost.fixed + per_split * split_k_count)


def estimate_gemm_cost(problem: GemmProblem, device: Device, has_dynamic_shapes: bool = False) -> float:
    """Return the microseconds of the default schedule for float32 on a GPU, excluding `DISPATCH_COST`."""
    tile, split_k_count = select_gemm_schedule(problem, device, 4, "pixels" if has_dynamic_shapes else "fixed")
    return estimate_schedule_cost(problem, tile, split_k_count, GPU_TILES[tile], device.compute_unit_count)


@functools.lru_cache(maxsize=4096)
def select_gemm_schedule(problem: GemmProblem, device: Device, itemsize: int, rows: RowKind) -> GemmSchedule:
    """Return the schedule with the least estimated cost."""
    if device.software:
        return _rank_software_schedules(problem)[0]
    schedules, costs = _estimate_all_costs(problem, device, itemsize, rows)
    return schedules[costs.argmin()]


def rank_gemm_schedules(problem: GemmProblem, device: Device, itemsize: int) -> list[GemmSchedule]:
    """Return the search space in order of estimated cost, except that two split-K counts of each tile come first."""
    if device.software:
        return _rank_software_schedules(problem)
    schedules, costs = _estimate_all_costs(problem, device, itemsize, "fixed")
    order = np.lexsort([costs.ravel(), (costs > np.sort(costs)[:, 1:2]).ravel()])
    return [schedules[index] for index in order[np.isfinite(costs.ravel()[order])].tolist()]


def _estimate_all_costs(
    problem: GemmProblem, device: Device, itemsize: int, rows: RowKind
) -> tuple[list[GemmSchedule], NDArray[np.float64]]:
    """The costs are [tiles, split-K counts], and are infinite where a split would be shorter than a K tile."""
    schedules, tiles, split_k_counts, tile_costs = _tabulate_schedules(
        device, itemsize, None if rows == "fixed" else _list_dynamic_tiles(problem, device, rows)
    )
    is_valid = (split_k_counts == 1) | (problem.k >= 4 * tiles.k_vec4_count * split_k_counts)
    costs = estimate_schedule_cost(problem, tiles, split_k_counts, tile_costs, device.compute_unit_count)
    return schedules, np.where(is_valid, costs, np.inf)


def _list_dynamic_tiles(problem: GemmProblem, device: Device, rows: RowKind) -> tuple[GemmTile, ...]:
    tile = _NARROW_TILE if problem.n <= _NARROW_TILE.n else _GENERAL_TILE
    if problem.m <= (_MAX_FEW_TOKENS if rows == "tokens" else _FEW_ROWS_TILE.m):
        return tile, _FEW_ROWS_TILE
    min_macs = _MIN_LARGE_MACS_PER_UNIT * device.compute_unit_count * (1 if problem.n >= _MIN_LARGE_SIDE else 4)
    return (tile, _LARGE_TILE) if math.prod(problem) >= min_macs else (tile,)


@functools.lru_cache(maxsize=64)
def _tabulate_schedules(
    device: Device, itemsize: int, allowed_tiles: tuple[GemmTile, ...] | None
) -> tuple[list[GemmSchedule], GemmTile, Any, TileCost]:
    """Return all schedules as a list, and as arrays of [tiles, split-K counts], since every new shape ranks them."""
    tiles = sorted(tile for tile in allowed_tiles or GPU_TILES if tile.fits_device(device, itemsize))
    fields, costs = (np.array(rows).T[..., None] for rows in (tiles, [GPU_TILES[tile] for tile in tiles]))
    return list(itertools.product(tiles, SPLIT_K_COUNTS)), GemmTile(*fields), np.array(SPLIT_K_COUNTS), TileCost(*costs)


def _rank_software_schedules(problem: GemmProblem) -> list[GemmSchedule]:
    def estimate_cost(size: tuple[int, int]) -> int:
        m, n = size
        return ceil_div(problem.m, m) * ceil_div(problem.n, n) * (m * n + _SOFTWARE_LOAD_COST * (m + n))

    sizes = [(8, 8), (8, 16), (14, 16)] if problem.m > 2 else [(1, 8), (1, 16)]
    if math.prod(problem) >= _MIN_SPECIALIZED_MACS:
        sizes.sort(key=estimate_cost)
    sizes += [(16, 16), (14, 32)] if problem.m > 8 else []  # whether these are faster depends on the CPU's caches
    return [(GemmTile(*size, *size, slice_vec4_count=1), 1) for size in sizes]
