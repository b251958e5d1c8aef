"""A pointwise convolution fused with the depthwise convolution after it, as in MobileNet's inverted residuals."""

import itertools
from collections.abc import Sequence

from glbackend.core.integer_math import ceil_div, minimum
from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.executions.conv.depthwise_tiles import get_window_axes
from glbackend.executions.conv.fused_conv import ConvPairExecution, ConvSpec, infer_fusible_output
from glbackend.executions.conv.pointwise_depthwise_tiles import (
    FusedSchedule,
    PointwiseDepthwiseProblem,
    get_region_size,
    rank_fused_schedules,
    select_fused_schedule,
)
from glbackend.executions.elementwise.codegen import GeneratedCode
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor


def choose_fused_schedule(recorder: Recorder, x: TensorSpec, first: ConvSpec, second: ConvSpec) -> FusedSchedule | None:
    """Return the schedule for `GLPointwiseDepthwiseConv`, or None if it is unsupported or slower than unfused."""
    if (specs := _infer_specs(x, first, second)) is None:
        return None
    y, window = specs[1], second.resolve_window(x)
    problem = PointwiseDepthwiseProblem(x.shape[0], x.shape[1], y.shape[1], window)
    device, key = recorder.backend.device, (x.shape, y, window)
    default = select_fused_schedule(device, problem, recorder.has_dynamic_shapes)
    return recorder.choose_lazily("pointwise_depthwise_conv", key, default, rank_fused_schedules, device, problem)


def _infer_specs(x: TensorSpec, first: ConvSpec, second: ConvSpec) -> tuple[TensorSpec, TensorSpec] | None:
    intermediate = infer_fusible_output(first, x)
    return (intermediate, y) if intermediate and (y := infer_fusible_output(second, intermediate)) else None


class GLPointwiseDepthwiseConv(ConvPairExecution):
    """Both convolutions in one dispatch, with the intermediate result in shared memory."""

    def __init__(self, backend: Runtime, first: ConvSpec, second: ConvSpec, schedule: FusedSchedule) -> None:
        super().__init__(backend, first, second)
        self.schedule = schedule

    def infer_specs(self, x: TensorSpec) -> tuple[TensorSpec, TensorSpec] | None:
        return _infer_specs(x, self.first, self.second)

    def dispatch_kernels(
        self, x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], y: Tensor, activations: GeneratedCode
    ) -> None:
        (pointwise, tile), window = self.schedule, self.second.resolve_window(x.spec)
        axes = list(zip(get_window_axes(window), (tile.width, tile.height), strict=True))
        region_width, region_height = (minimum(axis.get_input_extent(size), axis.input_size) for axis, size in axes)
        if region_width * region_height > pointwise.pixel_count:  # the tile relies on the padding at the image's edges
            region_width, region_height = itertools.starmap(get_region_size, axes)
        self.dispatch(
            "conv/pointwise_depthwise.comp",
            reads={"x": x, "weights": weights[0], "first_bias": biases[0], "b": weights[1], "second_bias": biases[1]},
            writes={"y": y},
            defines={
                **tile.get_defines(window), "THREAD_PIXELS": pointwise.thread_pixel_count,
                "K_SLICES": pointwise.k_slices, "SLICE_VEC4S": ceil_div(x.packing // 4, pointwise.k_slices),
            },
            params={
                **tile.get_params(window, y), **activations.params, "input_channel_count": x.shape[1],
                "input_vec4_count": x.packing // 4, "channel_count": y.shape[1], "region_width": Divisor(region_width),
                "region_height": region_height, "region_pixels": region_width * region_height,
            },
            snippets={"expressions": activations.text},
            groups=tile.count_groups(window, *y.shape[:2]),
            local_size=pointwise.local_size,
            flops=2 * (x.size * y.shape[1] + y.size * window.tap_count),
        )  # fmt: skip
