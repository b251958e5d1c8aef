"""The cost model that ranks the schedules of a fused pointwise and depthwise convolution against the unfused pair.

Tuning files store the fields of `PointwiseTile` and `FusedSchedule` in their order here.
"""

import functools
import math
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, minimum, next_power_of_two
from glbackend.core.symbolic.values import decide, force_value
from glbackend.executions.conv.depthwise_tiles import (
    DepthwiseTile,
    DepthwiseWorkgroup,
    WindowAxis,
    find_largest_tile,
    generalize_window,
    get_window_axes,
    resize_window,
)
from glbackend.executions.gemm.tiles import DISPATCH_COST, GemmProblem, estimate_gemm_cost
from glbackend.executions.window import Window
from glbackend.gl.device import Device

_TYPICAL_SIDES = {1: 1024, 2: 32}  # by the number of spatial axes
_BATCH_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 256, 2**20)
_MAX_REGISTER_VEC4S = 28  # inputs and accumulators of one invocation


class PointwiseDepthwiseProblem(NamedTuple):
    batch_size: int
    input_channel_count: int
    channel_count: int
    window: Window  # of the depthwise convolution


class PointwiseTile(NamedTuple):
    """How a workgroup of conv/pointwise_depthwise.comp divides the pointwise convolution."""

    local_size: int
    block_vec4_count: int  # its block of output channels
    thread_pixel_count: int
    k_slices: int

    @property
    def pixel_count(self) -> int:
        return self.local_size // self.k_slices * self.thread_pixel_count


class FusedSchedule(NamedTuple):
    pointwise: PointwiseTile
    depthwise: DepthwiseTile


class FusedCost(NamedTuple):
    """Microseconds on one compute unit."""

    fixed: float
    latency_per_mac: float  # for each 4 × 4 multiply-accumulate of one invocation
    per_mac: float
    per_accumulator: float
    per_loaded_float: float
    per_shared_load: float  # of the depthwise convolution


class DepthwiseCost(NamedTuple):
    """Microseconds on one compute unit, for the unfused depthwise convolution."""

    per_float: float  # that it reads or writes
    per_mac: float


# A least-squares fit to timings on an H100. benchmarks/conv_costs.py fits them to another GPU.
FUSED_COST = FusedCost(4.1, 0.012, 1.7e-4, 3.5e-4, 6.6e-5, 9.8e-5)
DEPTHWISE_COST = DepthwiseCost(2.2e-4, 1.5e-5)

_POINTWISE_TILES = [
    *(PointwiseTile(local_size, 2, 2, k_slices) for local_size in (256, 512) for k_slices in (2, 4, 8)),
    PointwiseTile(128, 2, 2, 2), PointwiseTile(128, 2, 2, 4), PointwiseTile(256, 2, 1, 2),
    PointwiseTile(512, 2, 1, 2), PointwiseTile(512, 4, 1, 2),
]  # fmt: skip


def get_region_size(axis: WindowAxis, tile_size: int) -> int:
    """Return the largest number of inputs, padding excluded, that a tile of `tile_size` outputs reads."""
    extent = axis.get_input_extent(tile_size)
    if axis.output_size > 2 * tile_size:
        return minimum(extent, axis.input_size)
    # With two tiles, each has padding on one side.
    starts = (-axis.pad_before, tile_size * axis.stride - axis.pad_before)[: ceil_div(axis.output_size, tile_size)]
    return max(1, *(min(start + extent, axis.input_size) - max(start, 0) for start in starts))


def estimate_fused_cost(
    device: Device, problem: PointwiseDepthwiseProblem, schedule: FusedSchedule, cost: FusedCost = FUSED_COST
) -> float:
    """Return microseconds. The estimate is linear in `cost`."""
    (pointwise, tile), (x, y) = schedule, get_window_axes(problem.window)
    accumulator_count, thread_width = (
        pointwise.thread_pixel_count * pointwise.block_vec4_count,
        tile.workgroup.thread_width,
    )
    mac_count = ceil_div(problem.input_channel_count, 4 * pointwise.k_slices) * accumulator_count
    loaded_float_count = get_region_size(x, tile.width) * get_region_size(y, tile.height) * problem.input_channel_count
    active_thread_count = ceil_div(tile.width, thread_width) * tile.height * pointwise.block_vec4_count
    shared_load_count = active_thread_count * y.kernel * (2 * x.kernel + (thread_width - 1) * x.stride)
    group_cost = (
        pointwise.local_size * (cost.per_mac * mac_count + cost.per_accumulator * accumulator_count)
        + cost.per_loaded_float * loaded_float_count
        + cost.per_shared_load * shared_load_count
    )
    group_count = tile.count_groups(problem.window, problem.batch_size, problem.channel_count)
    return cost.fixed + cost.latency_per_mac * mac_count + ceil_div(group_count, device.compute_unit_count) * group_cost


def estimate_unfused_cost(
    device: Device, problem: PointwiseDepthwiseProblem, cost: DepthwiseCost = DEPTHWISE_COST
) -> float:
    """Return microseconds for one dispatch of each convolution. The estimate is affine in `cost`."""
    batch_size, input_channel_count, channel_count, window = problem
    input_pixels, output_pixels = batch_size * math.prod(window.input), batch_size * math.prod(window.output)
    per_channel = cost.per_float * (input_pixels + output_pixels) + cost.per_mac * output_pixels * window.tap_count
    gemm_cost = estimate_gemm_cost(GemmProblem(1, input_pixels, channel_count, input_channel_count), device)
    return 2 * DISPATCH_COST + gemm_cost + channel_count * per_channel / device.compute_unit_count


@functools.lru_cache(maxsize=1024)
def rank_fused_schedules(device: Device, problem: PointwiseDepthwiseProblem) -> list[FusedSchedule | None]:
    """Return the search space in order of estimated cost. None stands for the unfused pair."""
    if device.software:
        return [None]
    costs: dict[FusedSchedule | None, float] = {None: estimate_unfused_cost(device, problem)}
    for schedule in filter(None, (_make_schedule(device, problem, tile) for tile in _POINTWISE_TILES)):
        costs[schedule] = estimate_fused_cost(device, problem, schedule)
    return sorted(costs, key=costs.__getitem__)


def select_fused_schedule(
    device: Device, problem: PointwiseDepthwiseProblem, has_dynamic_shapes: bool
) -> FusedSchedule | None:
    """Return the default among `rank_fused_schedules`, or with dynamic shapes one whose program serves every size."""
    if device.software or not has_dynamic_shapes:
        return decide(_get_best_schedule, device, problem)
    batch_size, window = problem.batch_size, problem.window
    generalized = force_value(problem._replace(batch_size=1, window=generalize_window(window)))
    schedule, max_pixel_count = _find_dynamic_schedule(device, generalized)
    return schedule if batch_size * math.prod(window.input) <= max_pixel_count else None


def _get_best_schedule(device: Device, problem: PointwiseDepthwiseProblem) -> FusedSchedule | None:
    return rank_fused_schedules(device, problem)[0]


@functools.lru_cache(maxsize=1024)
def _find_dynamic_schedule(device: Device, problem: PointwiseDepthwiseProblem) -> tuple[FusedSchedule | None, int]:
    """Return the schedule with the pointwise tile of a typical image, and the most pixels for which it is faster."""
    rank = len(problem.window.input)
    typical = problem._replace(window=resize_window(problem.window, (_TYPICAL_SIDES[rank],) * rank))
    best = next(filter(None, rank_fused_schedules(device, typical)), None)
    if best is None or (schedule := _make_schedule(device, problem, best.pointwise)) is None:
        return None, 0
    window = resize_window(problem.window, tuple([min(size, _TYPICAL_SIDES[rank]) for size in problem.window.input]))
    max_batch_size = 0
    for batch_size in _BATCH_SIZES:
        sample = problem._replace(batch_size=batch_size, window=window)
        if estimate_fused_cost(device, sample, schedule) > estimate_unfused_cost(device, sample):
            break
        max_batch_size = batch_size
    return schedule, max_batch_size * math.prod(window.input)


def _make_schedule(
    device: Device, problem: PointwiseDepthwiseProblem, pointwise: PointwiseTile
) -> FusedSchedule | None:
    """Return None if `pointwise` exceeds the registers or the device's limits, or has idle K slices."""
    local_size, block_vec4_count, thread_pixel_count, k_slices = pointwise
    window, pixel_count, thread_count = problem.window, pointwise.pixel_count, local_size // block_vec4_count
    slice_vec4_count, (x, y) = ceil_div(problem.input_channel_count, 4 * k_slices), get_window_axes(window)
    register_vec4_count = thread_pixel_count * (slice_vec4_count + block_vec4_count)
    if register_vec4_count > _MAX_REGISTER_VEC4S or (slice_vec4_count == 1 and k_slices > 2):
        return None
    outputs_per_thread = next_power_of_two(ceil_div(pixel_count, thread_count * x.stride * y.stride))
    thread_width = min(4, outputs_per_thread * (1 + (x.kernel > 3))) if x.has_overlap else 1
    # The input tile holds the region's pixels and the padding around them.
    load_count = ceil_div((math.isqrt(pixel_count) + x.kernel) * (math.isqrt(pixel_count) + y.kernel), thread_count)
    workgroup = DepthwiseWorkgroup(local_size, block_vec4_count, thread_width, load_count)
    partial_sum_vec4_count = k_slices * (block_vec4_count * pixel_count + 16)
    weight_vec4_count = 4 * slice_vec4_count * k_slices * block_vec4_count
    if not workgroup.fits_device(device, window.tap_count, partial_sum_vec4_count, weight_vec4_count):
        return None
    tile = find_largest_tile(
        workgroup, window, lambda width, height: get_region_size(x, width) * get_region_size(y, height) <= pixel_count
    )
    return tile and FusedSchedule(pointwise, tile)
