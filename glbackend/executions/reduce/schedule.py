"""Distributes a reduction over thread groups and dispatches."""

from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, maximum, minimum, next_power_of_two, round_up
from glbackend.core.spec import DType
from glbackend.executions.reduce.axes import ReductionAxes
from glbackend.executions.reduce.thread_groups import SINGLE_LANE_GROUPS, ThreadGroups
from glbackend.gl.device import Device

# Bounds the rounding error of a running sum, and keeps well within llvmpipe's loop limit.
_MAX_ITERATIONS = 256
_SMALL_LOCAL_SIZE, _LARGE_LOCAL_SIZE = 256, 1024
_RESIDENT_INVOCATIONS = 2048  # for each compute unit
_CACHE_LINE_VEC4S = 8
_UNROLL = 4
_ARG_REDUCTION_COST = 4  # of an iteration, relative to that of a sum
# An iteration takes one memory latency. A further dispatch takes as long as this many iterations, and during one
# iteration the memory can deliver this many vec4s to each compute unit.
_ITERATIONS_PER_DISPATCH, _VEC4S_PER_ITERATION = 8, 1024


class ReductionSchedule(NamedTuple):
    thread_groups: ThreadGroups
    outputs_per_group: int  # for each thread group: 4 or 1
    unroll: int
    loads_per_chunk: int  # a longer reduction is split into chunks, whose partial results a further dispatch combines

    @property
    def iteration_count(self) -> int:
        return ceil_div(self.loads_per_chunk, self.thread_groups.size * self.unroll)


def choose_schedule(
    axes: ReductionAxes,
    device: Device,
    input_dtype: DType,
    accumulator_dtype: DType,
    is_arg_reduction: bool,
    has_scalar_stores: bool,
) -> ReductionSchedule:
    """Return the schedule. `has_scalar_stores` says whether the output can be written one element at a time."""
    load_count = maximum(1, axes.load_count)
    if device.software:
        outputs_per_group = 1 if axes.output_count == 1 and has_scalar_stores else 4
        return ReductionSchedule(SINGLE_LANE_GROUPS, outputs_per_group, 1, minimum(load_count, _MAX_ITERATIONS))
    if axes.has_contiguous_runs and load_count < _CACHE_LINE_VEC4S:
        # With short runs, an invocation needs several outputs to have enough loads in flight.
        return ReductionSchedule(ThreadGroups(_SMALL_LOCAL_SIZE, next_power_of_two(load_count)), 4, 1, load_count)
    outputs_per_group = 1 if axes.has_contiguous_runs else 4
    group_count = ceil_div(axes.output_count, outputs_per_group)
    groups_per_store = 1 if has_scalar_stores else 4 // outputs_per_group  # they must be in one workgroup
    # Two loads share the sectors of a 64-bit vec4, and with more in flight they take up to 50% longer.
    unroll = 1 if input_dtype.itemsize == 8 else _UNROLL

    def make_schedule(local_size: int, groups_per_store: int) -> ReductionSchedule:
        thread_groups = _choose_thread_groups(axes, device, local_size, group_count, groups_per_store)
        return ReductionSchedule(thread_groups, outputs_per_group, unroll, load_count)

    small = make_schedule(_SMALL_LOCAL_SIZE, groups_per_store)
    resident_workgroups = device.compute_unit_count * _RESIDENT_INVOCATIONS // _SMALL_LOCAL_SIZE
    if small.iteration_count <= 2 or 4 * small.thread_groups.count_workgroups(group_count) >= resident_workgroups:
        return _split_into_chunks(small, 1)
    shared_bytes = (outputs_per_group + 1) * (1 + is_arg_reduction) * accumulator_dtype.itemsize * _LARGE_LOCAL_SIZE
    supports_large = shared_bytes <= device.max_shared_bytes and device.max_local_size >= _LARGE_LOCAL_SIZE
    single_pass = make_schedule(_LARGE_LOCAL_SIZE, groups_per_store) if supports_large else small
    single_pass_cost = single_pass.iteration_count * (_ARG_REDUCTION_COST if is_arg_reduction else 1)
    multi_pass_cost = _ITERATIONS_PER_DISPATCH + group_count * load_count // (
        device.compute_unit_count * _VEC4S_PER_ITERATION
    )
    if single_pass_cost <= minimum(multi_pass_cost, _MAX_ITERATIONS):
        return single_pass
    unsplit = make_schedule(_SMALL_LOCAL_SIZE, 1)  # partial results always have scalar stores
    chunks_to_fill_device = ceil_div(2 * resident_workgroups, unsplit.thread_groups.count_workgroups(group_count))
    multi_pass = _split_into_chunks(unsplit, minimum(ceil_div(unsplit.iteration_count, 2), chunks_to_fill_device))
    return multi_pass if multi_pass.loads_per_chunk < load_count else single_pass


def _split_into_chunks(schedule: ReductionSchedule, min_chunk_count: int) -> ReductionSchedule:
    chunk_count = maximum(min_chunk_count, ceil_div(schedule.iteration_count, _MAX_ITERATIONS))
    loads_per_iteration = schedule.thread_groups.size * schedule.unroll
    loads_per_chunk = round_up(ceil_div(schedule.loads_per_chunk, chunk_count), loads_per_iteration)
    return schedule._replace(loads_per_chunk=loads_per_chunk)


def _choose_thread_groups(
    axes: ReductionAxes, device: Device, local_size: int, group_count: int, groups_per_store: int
) -> ThreadGroups:
    """Return thread groups large enough to read whole cache lines and fill the device, if there are enough loads."""
    load_count, inner = axes.load_count, axes.kept[-1]
    if axes.has_contiguous_runs:
        run_length = axes.reduced[-1].extent
        runs_share_cache_lines = run_length < 4 * _CACHE_LINE_VEC4S and inner.stride <= round_up(run_length, 4)
        adjacent_groups = next_power_of_two(inner.extent) if runs_share_cache_lines and len(axes.reduced) > 1 else 1
    else:
        adjacent_groups = next_power_of_two(ceil_div(inner.extent, 4))
    min_size = minimum(maximum(1, _CACHE_LINE_VEC4S // adjacent_groups), next_power_of_two(load_count))
    min_groups_per_workgroup = maximum(groups_per_store, minimum(adjacent_groups, _CACHE_LINE_VEC4S))
    max_size = minimum(local_size // min_groups_per_workgroup, next_power_of_two(ceil_div(load_count, _UNROLL)))
    size_to_fill_device = next_power_of_two(
        ceil_div(device.compute_unit_count * _RESIDENT_INVOCATIONS // 2, group_count)
    )
    size = maximum(min_size, minimum(max_size, size_to_fill_device))
    return ThreadGroups(local_size, size, minimum(adjacent_groups, local_size // size))
