"""Distributes the rows of a fused normalisation over thread groups. A row is the elements that share statistics."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, maximum, minimum, next_power_of_two
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.reduce.axes import partition_axes
from glbackend.executions.reduce.thread_groups import SINGLE_LANE_GROUPS, ThreadGroups
from glbackend.runtime.recorder import Recorder
from glbackend.shader.accessors import choose_access

_ELEMENTS_PER_THREAD = 16  # in registers
_MAX_SHORT_ROW_LENGTH = 256
_LOCAL_SIZES = (128, 512, 1024)
_MAX_SINGLE_LANE_ROW_LENGTH = 4096  # four passes stay within llvmpipe's loop limit
# With more iterations, the unfused dispatches are faster, since they spread a row over all compute units.
_MAX_ITERATIONS_FOR_FEW_ROWS, _MAX_ITERATIONS_FOR_MANY_ROWS = 4, 64


class RowSchedule(NamedTuple):
    """Lengths and strides count items. An item is one load: a vec4 or a single element."""

    row_count: int
    row_length: int
    row_pitch: int  # the length including the padding lanes after the row
    item_stride: int
    vector_width: int  # elements in an item
    thread_groups: ThreadGroups
    items_per_thread: int  # in registers
    operand_repeat_count: int  # stored element i of x uses element i // operand_repeat_count % size of each operand


def choose_row_schedule(
    recorder: Recorder, x: Tensor, axes: Sequence[int], operands: Sequence[Tensor], y: Tensor
) -> RowSchedule | None:
    """Return the fused kernel's schedule, or None if it does not support this case or is slower."""
    device = recorder.backend.device
    stored_axes = partition_axes(x.spec, axes)
    repeat_count = _find_operand_repeat_count(x, operands) if x.size else None
    if not (len(stored_axes.reduced) == 1 and repeat_count):
        return None
    extent, stride, _ = stored_axes.reduced[0]
    is_padded = x.size != x.spec.stored_size
    if not stride or (is_padded and (operands or stride > 1 or stored_axes.reduced_index_limit != extent)):
        return None
    has_aligned_operands = not operands or (repeat_count if repeat_count > 1 else operands[0].size) % 4 == 0
    vector_width = 4 if stride == 1 and extent % 4 == 0 and has_aligned_operands and not is_padded else 1
    if vector_width == 1 and not choose_access("y", y, True, device).scalar_stores:
        return None
    row_count, row_length = x.size // extent, extent // vector_width
    row_pitch = x.spec.stored_size // row_count // vector_width
    if device.software:
        if row_length > _MAX_SINGLE_LANE_ROW_LENGTH or stride != 1:
            return None
        thread_groups, items_per_thread = SINGLE_LANE_GROUPS, 1
    else:
        items_per_thread = _ELEMENTS_PER_THREAD // vector_width
        if vector_width == 1 and row_length <= _MAX_SHORT_ROW_LENGTH and stride == 1:
            items_per_thread //= 2  # a larger thread group stores longer contiguous ranges
        thread_groups = _choose_thread_groups(recorder, row_count, row_pitch, stride, items_per_thread)
        has_many_rows = 4 * row_count >= device.compute_unit_count and stride == 1
        max_iterations = _MAX_ITERATIONS_FOR_MANY_ROWS if has_many_rows else _MAX_ITERATIONS_FOR_FEW_ROWS
        if ceil_div(row_length, thread_groups.size * items_per_thread) > max_iterations:
            return None
    return RowSchedule(
        row_count, row_length, row_pitch, stride, vector_width, thread_groups, items_per_thread, repeat_count
    )


def _choose_thread_groups(
    recorder: Recorder, row_count: int, row_pitch: int, stride: int, items_per_thread: int
) -> ThreadGroups:
    device = recorder.backend.device
    # With few rows, each gets more invocations than it needs.
    size_to_fill_device = next_power_of_two(device.compute_unit_count * _LOCAL_SIZES[0] // row_count)
    min_size = minimum(minimum(next_power_of_two(row_pitch), _LOCAL_SIZES[0]), size_to_fill_device)
    # Interleaved rows are read together: at least a sector of them, and a cache line if the workgroup is large enough.
    max_size = min(_LOCAL_SIZES[-1], device.max_local_size) // min(next_power_of_two(stride), 8)
    size = minimum(maximum(next_power_of_two(ceil_div(row_pitch, items_per_thread)), min_size), max_size)
    interleave = minimum(minimum(next_power_of_two(stride), 32), maximum(8, _LOCAL_SIZES[1] // size))
    local_sizes = _LOCAL_SIZES[::2] if recorder.has_dynamic_shapes else _LOCAL_SIZES  # each is a program
    local_size = next(candidate for candidate in local_sizes if candidate >= size * interleave)
    return ThreadGroups(local_size, size, interleave)


def _find_operand_repeat_count(x: Tensor, operands: Sequence[Tensor]) -> int | None:
    """Return how many consecutive stored elements of `x` share an operand element, or None if the orders differ."""
    if not operands:
        return 1
    view, shape = StridedView.from_tensor(x), (1,) * (x.ndim - operands[0].ndim) + operands[0].shape
    if view.axis_packing or any(operand.shape != operands[0].shape for operand in operands):
        return None
    strides = [(view.strides[axis], math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape) if size > 1]
    repeat_count = strides[0][0] // strides[0][1] if strides else x.size
    return repeat_count if all(stride == repeat_count * operand_stride for stride, operand_stride in strides) else None
