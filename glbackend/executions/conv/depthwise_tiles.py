"""The geometry of a depthwise convolution that is tiled through shared memory: see conv/depthwise_tile.glsl.

Tuning files store the fields of `DepthwiseWorkgroup` and `DepthwiseTile` in their order here.
"""

from collections.abc import Callable
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, round_up
from glbackend.core.spec import Shape
from glbackend.core.symbolic.values import specialize
from glbackend.core.tensor import Tensor
from glbackend.executions.window import Window, WindowOptions, to_xyz
from glbackend.gl.device import Device
from glbackend.shader.params import Divisor, Param

_THREAD_COUNTS_ALONG_X = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 24, 32, 64, 128)
_SHORT_SIDES = (3, 6, 12)  # such as the heights within a text recogniser
LONG_SIDE = 4096


class WindowAxis(NamedTuple):
    """One spatial axis of a `Window`."""

    input_size: int
    output_size: int
    kernel: int
    stride: int
    dilation: int
    pad_before: int

    @property
    def has_overlap(self) -> bool:
        """Whether adjacent windows overlap and skip no input, so that their outputs can share loads."""
        return self.dilation == 1 and self.stride < self.kernel

    def get_input_extent(self, output_count: int) -> int:
        """Return the number of inputs, padding included, that `output_count` consecutive outputs span."""
        return (output_count - 1) * self.stride + (self.kernel - 1) * self.dilation + 1

    def balance_tile_size(self, max_size: int) -> int:
        """Return the smallest tile size that needs no more tiles than `max_size` does."""
        return ceil_div(self.output_size, ceil_div(self.output_size, max_size))


def get_window_axes(window: Window) -> tuple[WindowAxis, WindowAxis]:
    """Return the x axis and the y axis."""
    x, y, _ = map(WindowAxis, *(to_xyz(field, 1) for field in window[:5]), to_xyz(window.pads_before, 0))
    return x, y


def generalize_window(window: Window) -> Window:
    """Return the window for which to choose a tile when sizes are dynamic. That tile is valid for `window` too."""
    sizes = [next((x for x in _SHORT_SIDES if size <= x), LONG_SIDE) for size in window.input]
    return resize_window(window, tuple(sizes))


def resize_window(window: Window, input_size: Shape) -> Window:
    pads = specialize(window.pads_before + window.pads_after)
    return WindowOptions(window.strides, pads, window.dilations).resolve_window(input_size, window.kernel)


class DepthwiseWorkgroup(NamedTuple):
    """The compile-time parameters of a workgroup."""

    local_size: int
    block_vec4_count: int  # its block of channels
    thread_width: int  # outputs along x for each invocation
    load_count: int  # vec4s of the input tile for each invocation

    @property
    def pixel_thread_count(self) -> int:
        """The number of invocations for each vec4 of channels."""
        return self.local_size // self.block_vec4_count

    def fits_device(
        self, device: Device, tap_count: int, scratch_vec4_count: int = 0, extra_vec4_count: int = 0
    ) -> bool:
        """Check the device's limits. The scratch vec4s alias the input tile in shared memory; the extra ones do not."""
        input_vec4_count = max(self.load_count * self.local_size, scratch_vec4_count)
        filter_vec4_count = round_up(tap_count * self.block_vec4_count, self.local_size)
        shared_bytes = 16 * (input_vec4_count + filter_vec4_count + extra_vec4_count)
        return shared_bytes <= device.max_shared_bytes and self.local_size <= device.max_local_size

    def get_input_tile_width(self, x: WindowAxis, output_width: int) -> int:
        return x.get_input_extent(round_up(output_width, self.thread_width)) | 1


class DepthwiseTile(NamedTuple):
    """A workgroup and the size of its output tile."""

    workgroup: DepthwiseWorkgroup
    width: int
    height: int

    def count_groups(self, window: Window, batch_size: int, channel_count: int) -> int:
        x, y = get_window_axes(window)
        tile_count = ceil_div(x.output_size, self.width) * ceil_div(y.output_size, self.height)
        return batch_size * tile_count * ceil_div(channel_count, 4 * self.workgroup.block_vec4_count)

    def get_defines(self, window: Window) -> dict[str, object]:
        _, block_vec4_count, thread_width, load_count = self.workgroup
        return {
            **window.get_defines(), **window.get_kernel_defines(), "BLOCK_VEC4S": block_vec4_count,
            "INPUT_LOADS": load_count, "THREAD_TILE_X": thread_width,
            "STRIDE_X": window.strides[-1] * (thread_width > 1),
        }  # fmt: skip

    def get_params(self, window: Window, result: Tensor) -> dict[str, Param]:
        (x, y), channel_vec4_count = get_window_axes(window), result.packing // 4
        return {
            **window.get_params(),
            "channel_vec4_count": channel_vec4_count,
            "channel_block_count": Divisor(ceil_div(channel_vec4_count, self.workgroup.block_vec4_count)),
            "tile_counts": [
                Divisor(ceil_div(x.output_size, self.width)),
                Divisor(ceil_div(y.output_size, self.height)),
            ],
            "tile_width": self.width,
            "tile_height": Divisor(self.height),
            "input_tile_width": Divisor(self.workgroup.get_input_tile_width(x, self.width)),
            "input_tile_height": y.get_input_extent(self.height),
        }


def find_largest_tile(
    workgroup: DepthwiseWorkgroup, window: Window, is_allowed: Callable[[int, int], bool] | None = None
) -> DepthwiseTile | None:
    """Return the tile that covers the output in the fewest workgroups, among those with `is_allowed(width, height)`."""
    (x, y), thread_count, thread_width = get_window_axes(window), workgroup.pixel_thread_count, workgroup.thread_width
    widths = {x.balance_tile_size(count * thread_width) for count in _THREAD_COUNTS_ALONG_X if count <= thread_count}
    candidates = []
    for width in widths:
        input_height = workgroup.load_count * thread_count // workgroup.get_input_tile_width(x, width)
        max_height = (input_height - y.get_input_extent(1)) // y.stride + 1
        height = min(max_height, thread_count // ceil_div(width, thread_width), y.output_size)
        while height > 0 and is_allowed and not is_allowed(width, y.balance_tile_size(height)):
            height = y.balance_tile_size(height) - 1
        if height > 0:
            height = y.balance_tile_size(height)
            tile_count = ceil_div(x.output_size, width) * ceil_div(y.output_size, height)
            candidates.append((tile_count, x.get_input_extent(width) * y.get_input_extent(height), width, height))
    return DepthwiseTile(workgroup, *min(candidates)[2:]) if candidates else None
