"""Depthwise convolution."""

import functools
import math
from typing import Any, NamedTuple

from glbackend.core.integer_math import ceil_div, minimum
from glbackend.core.spec import FLOAT16, FLOAT32, Shape, TensorSpec
from glbackend.core.symbolic.values import decide
from glbackend.core.tensor import Tensor
from glbackend.executions.conv.depthwise_tiles import (
    DepthwiseTile,
    DepthwiseWorkgroup,
    find_largest_tile,
    generalize_window,
    get_window_axes,
)
from glbackend.executions.gemm.epilogue import Epilogue
from glbackend.executions.gemm.gemm import Matrix, get_output_params
from glbackend.executions.window import Window
from glbackend.gl.device import Device
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Divisor

_MAX_TAPS = 128  # the loops over the taps are unrolled
_TILED_LOCAL_SIZE, _TILED_BLOCK_VEC4S = 256, 4


class DirectSchedule(NamedTuple):
    """The schedule of conv/depthwise.comp, which uses no shared memory. Tuning files store the fields in this order."""

    thread_width: int
    thread_height: int
    max_block_vec4_count: int  # in a block of channels


def is_depthwise(weight_shape: Shape, group: int) -> bool:
    """Return whether the depthwise kernels support a convolution with these weights."""
    return weight_shape[:2] == (group, 1) and len(weight_shape) <= 4 and math.prod(weight_shape[2:]) <= _MAX_TAPS


@functools.lru_cache(maxsize=1024)
def rank_depthwise_schedules(
    device: Device, window: Window, result: TensorSpec
) -> list[DirectSchedule | DepthwiseTile]:
    """Return the schedules that fit the device, the default first."""
    (x, y), channel_vec4_count = get_window_axes(window), result.packing // 4
    if device.software:
        return [DirectSchedule(4 if x.has_overlap else 1, 1, channel_vec4_count)]
    vec4s_per_unit = result.quads // device.compute_unit_count
    # Larger thread tiles save loads, but need enough work to occupy the device.
    thread_tiles = [(1, 1), (2, 1), (2, 2), (4, 1)]
    default = 0 if vec4s_per_unit * window.tap_count < 8192 else 1 if vec4s_per_unit < 4096 or x.stride > 1 else 2
    direct = [
        DirectSchedule(width if x.has_overlap else 1, height if y.has_overlap else 1, block_vec4_count)
        for width, height in [thread_tiles[default], *thread_tiles]
        for block_vec4_count in ((8, channel_vec4_count) if vec4s_per_unit < 4096 else (channel_vec4_count, 8))
    ]
    thread_widths = (1, 2, 4) if vec4s_per_unit < 96 else (2, 4, 1) if vec4s_per_unit < 512 else (4, 2, 1)
    tiled = [_find_tile(device, window, width) for width in thread_widths if result.dtype in (FLOAT16, FLOAT32)]
    schedules = [*tiled, *direct] if _prefers_tiled(window, vec4s_per_unit) else [*direct, *tiled]
    return list(filter(None, dict.fromkeys(schedules)))


def _get_best_schedule(device: Device, window: Window, result: TensorSpec) -> DirectSchedule | DepthwiseTile:
    return rank_depthwise_schedules(device, window, result)[0]


def _select_dynamic_schedule(device: Device, window: Window, result: TensorSpec) -> DirectSchedule | DepthwiseTile:
    """Use the middle thread tile at every size, so that each kernel has one program."""
    (x, _), channel_vec4_count = get_window_axes(window), result.packing // 4
    vec4s_per_unit = result.quads // device.compute_unit_count
    is_tiled = result.dtype in (FLOAT16, FLOAT32) and _prefers_tiled(window, vec4s_per_unit)
    tile = _find_tile(device, generalize_window(window), 2) if is_tiled else None
    return tile or DirectSchedule(1 + x.has_overlap, 1, 8 if vec4s_per_unit < 4096 else channel_vec4_count)


def _prefers_tiled(window: Window, vec4s_per_unit: int) -> bool:
    """Shared memory is faster where an invocation has more loads than it can keep in flight."""
    return window.tap_count > 25 or (window.tap_count > 9 and window.strides[-1] == 1 and vec4s_per_unit < 1024)


@functools.lru_cache(maxsize=256)
def _find_tile(device: Device, window: Window, thread_width: int) -> DepthwiseTile | None:
    """Size the input tile for four invocations along x, which suits most images, and find the output tile."""
    x, y = get_window_axes(window)
    thread_width = thread_width if x.has_overlap else 1
    row_count = _TILED_LOCAL_SIZE // _TILED_BLOCK_VEC4S // 4
    pixel_count = (x.get_input_extent(4 * thread_width) | 1) * y.get_input_extent(row_count)
    load_count = ceil_div(pixel_count * _TILED_BLOCK_VEC4S, _TILED_LOCAL_SIZE)
    workgroup = DepthwiseWorkgroup(_TILED_LOCAL_SIZE, _TILED_BLOCK_VEC4S, thread_width, load_count)
    return find_largest_tile(workgroup, window) if workgroup.fits_device(device, window.tap_count) else None


def record_depthwise(
    recorder: Recorder, x: Tensor, weights: Tensor, y: Tensor, window: Window, epilogue: Epilogue
) -> None:
    """Record the convolution of channels-last `x` with packed `weights` into channels-last `y`."""
    if not y.size:
        return
    spec = y.spec._replace(dtype=x.dtype)
    arguments = recorder.backend.device, window, spec
    if recorder.has_dynamic_shapes and not recorder.backend.device.software:
        default = _select_dynamic_schedule(*arguments)
    else:
        default = decide(_get_best_schedule, *arguments)
    schedule = recorder.choose_lazily("depthwise_conv", (spec, window), default, rank_depthwise_schedules, *arguments)
    size: dict[str, Any]
    if isinstance(schedule, DepthwiseTile):
        shader = "conv/depthwise_tiled.comp"
        defines, params = schedule.get_defines(window), schedule.get_params(window, y)
        size = {"groups": schedule.count_groups(window, *y.shape[:2]), "local_size": schedule.workgroup.local_size}
    else:
        shader, (x_axis, y_axis), channel_vec4_count = "conv/depthwise.comp", get_window_axes(window), y.packing // 4
        width, height = schedule.thread_width, schedule.thread_height
        block_vec4_count = minimum(schedule.max_block_vec4_count, channel_vec4_count)
        block_count = ceil_div(channel_vec4_count, block_vec4_count)
        tile_counts = ceil_div(x_axis.output_size, width), ceil_div(y_axis.output_size, height)
        defines = {
            **window.get_defines(), **window.get_kernel_defines(), "THREAD_TILE_X": width, "THREAD_TILE_Y": height,
            "STRIDE_X": x_axis.stride * (width > 1), "STRIDE_Y": y_axis.stride * (height > 1),
        }  # fmt: skip
        params = {
            **window.get_params(), "channel_vec4_count": channel_vec4_count,
            "block_vec4_count": Divisor(block_vec4_count), "channel_block_count": Divisor(block_count),
            "tile_counts": list(map(Divisor, tile_counts)),
        }  # fmt: skip
        size = {"threads": y.shape[0] * block_count * math.prod(tile_counts) * block_vec4_count, "local_size": 128}
    recorder.dispatch(
        shader,
        reads={"a": x, "b": weights, **epilogue.reads},
        writes={"y": y},
        defines={**defines, "Y_VEC4_ALIGNED": True},
        params={**params, **epilogue.params, **get_output_params(Matrix(y, 0, y.packing, True), 1, y.shape[1])},
        snippets={"epilogue": epilogue.text},
        flops=2 * y.size * window.tap_count,
        **size,
    )
