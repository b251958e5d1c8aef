"""Transposed convolution by polyphase decomposition.

The outputs that are a multiple of the stride apart form a phase, and each phase is an ordinary convolution with some
of the taps. All phases run as one batched GEMM, so the zeros that the strides insert are never multiplied.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div, maximum, round_up
from glbackend.core.spec import Shape, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.conv.conv import check_packed_weights, check_weight_shape, validate_group
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.gemm.epilogue import Epilogue, GemmExecution
from glbackend.executions.gemm.gemm import Loader, Matrix, get_output_params, record_gemm
from glbackend.executions.gemm.tiles import GemmProblem
from glbackend.executions.strided.copy import view_as_unsigned
from glbackend.executions.window import (
    Window,
    WindowOptions,
    make_window_options,
    to_int_tuple,
    to_xyz,
    validate_axis_values,
)
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param

_MAX_DEPTHWISE_TAPS = 1024  # in one phase; within llvmpipe's loop limit


class Phases(NamedTuple):
    """How a kernel's taps are divided among the phases. Each field has one entry for each spatial axis."""

    kernel: Shape
    strides: Shape
    dilations: Shape

    @property
    def tap_steps(self) -> Shape:
        """The distance between the taps of one phase."""
        return tuple(s // math.gcd(s, d) for s, d in zip(self.strides, self.dilations, strict=True))

    @property
    def max_tap_counts(self) -> Shape:
        """The largest number of taps in a phase."""
        return tuple(map(ceil_div, self.kernel, self.tap_steps))

    @property
    def is_ragged(self) -> bool:
        return math.prod(self.max_tap_counts) * math.prod(self.strides) != math.prod(self.kernel)

    def get_params(self) -> dict[str, Param]:
        """Return the uniforms of conv/conv_transpose_phases.glsl."""
        phase_steps = list(map(math.gcd, self.strides, self.dilations))
        input_steps = list(map(ceil_div, self.dilations, phase_steps))
        return {
            "kernel_size": to_xyz(self.kernel, 1),
            "strides": _make_divisors(self.strides),
            "dilations": to_xyz(self.dilations, 1),
            "phase_tap_counts": _make_divisors(self.max_tap_counts),
            "tap_steps": _make_divisors(self.tap_steps),
            "phase_steps": _make_divisors(phase_steps),
            "input_steps": to_xyz(input_steps, 1),
            # A modular inverse: the first tap of the second phase that has any taps.
            "tap_multipliers": to_xyz([pow(i, -1, t) for i, t in zip(input_steps, self.tap_steps, strict=True)], 0),
        }


class GLConvTranspose(GemmExecution):
    """Transposed convolution over one to three spatial axes, with the layouts and parameters of ONNX's ConvTranspose.

    The inputs are `[x, weights]`, of shapes `[N, C, *spatial]` and `[C, filters / group, *kernel]` and of the same
    numeric dtype, in any storage and packing. The output has shape `[N, filters, *output]`, and the dtype and storage
    of `x`. Before cropping, an output axis has size `(size - 1) * stride + (kernel - 1) * dilation + 1 +
    output_padding`. float16 is accumulated in float32. There is no bias input; `functional.conv_transpose` has one.

    Args:
        backend: The backend that runs the execution.
        strides: The upsampling factor along each spatial axis; 1 by default.
        pads: The elements cropped from the start of each output axis, then from the end of each; 0 by default.
        dilations: The distance between the kernel's taps along each spatial axis; 1 by default.
        auto_pad: "NOTSET" uses `pads`, and "VALID" does not crop. "SAME_UPPER" and "SAME_LOWER" crop to an output
            size of size * stride, with any odd element taken from the end or from the start.
        output_padding: The elements added at the end of each output axis; 0 by default.
        output_shape: The spatial output sizes. If given, it determines the cropping instead of `pads`.
        group: The number of groups into which the channels and the filters are divided.
        epilogue: For the graph compiler: an elementwise expression of the result and of any further inputs.
        channels_last: Whether `outputs_for` allocates a channels-last buffer, which the kernels write without a copy.
        weight_shape: For the graph compiler: the original shape of weights that `pack_conv_transpose_weights` has
            packed. Without it, the weights are packed in every run.

    Raises:
        InvalidArgumentError: If an argument is invalid; from `outputs_for` and `onResize`, if there are not two
            inputs, their shapes or dtypes do not match each other or the arguments, or an axis is cropped entirely.
        UnsupportedError: From `outputs_for` and `onResize`, for more than three spatial axes.
    """

    def __init__(
        self,
        backend: Runtime,
        *,
        strides: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        auto_pad: str = "NOTSET",
        output_padding: Sequence[int] | None = None,
        output_shape: Sequence[int] | None = None,
        group: int = 1,
        epilogue: Expression | None = None,
        channels_last: bool = False,
        weight_shape: Shape | None = None,
    ) -> None:
        super().__init__(backend, epilogue)
        self.options = make_window_options(strides, pads, dilations, auto_pad)
        self.output_padding = to_int_tuple("output_padding", output_padding)
        self.output_shape = to_int_tuple("output_shape", output_shape)
        self.group, self.channels_last = validate_group(group), channels_last
        self.weight_shape = to_int_tuple("weight_shape", weight_shape)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (y,) = super().output_specs(inputs)
        if self.weight_shape:
            phases = _make_phases(self.weight_shape, self.options)
            check_packed_weights(inputs[1], _get_packed_shape(self.weight_shape, self.group, phases))
        return [y if self.channels_last else y.with_storage(inputs[0].storage)]

    def infer_gemm_spec(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        weight_shape = self.weight_shape or b.shape
        check_weight_shape(weight_shape, self.group)
        if len(a.shape) != len(weight_shape) or a.shape[1] != weight_shape[0]:
            raise InvalidArgumentError(
                f"weights {list(weight_shape)} do not fit an input of shape {list(a.shape)}: "
                f"expected rank {len(weight_shape)} and {weight_shape[0]} channels"
            )
        window = self._resolve_window(a.shape[2:], weight_shape[2:])
        return TensorSpec((a.shape[0], weight_shape[1] * self.group, *window.output), a.dtype).to_channels_last()

    def get_column_axis(self, a: TensorSpec, b: TensorSpec) -> int:
        return 1 - len(a.shape)

    def dispatch_gemm(self, a: Tensor, b: Tensor, y: Tensor, epilogue: Epilogue) -> None:
        if y.size == 0:
            return
        weight_shape, group, options = self.weight_shape or b.shape, self.group, self.options
        window, phases = self._resolve_window(a.shape[2:], weight_shape[2:]), _make_phases(weight_shape, options)
        x = self.convert(a, a.spec.to_channels_last())
        if not self.weight_shape:
            b = pack_conv_transpose_weights(
                self, self.convert(b), group=group, strides=options.strides, dilations=options.dilations
            )
        geometry = {
            **phases.get_params(),
            "input_size": to_xyz(window.input, 1),
            "output_size": _make_divisors(window.output),
            "pads": to_xyz(window.pads_before, 0),
        }
        if _is_depthwise(weight_shape, group, phases):
            self._dispatch_depthwise(x, b, y, geometry, epilogue)
            return
        channel_count, filter_count = weight_shape[0] // group, weight_shape[1]  # in each group
        k = math.prod(phases.max_tap_counts) * round_up(channel_count, 4)
        padded_filter_count = round_up(filter_count, 4)
        phase_size = list(map(ceil_div, window.output, window.strides))
        result = Matrix(y, filter_count, y.packing, group == 1 or filter_count % 4 == 0)
        params = {
            **geometry, **get_output_params(result, group, filter_count), "phase_size": _make_divisors(phase_size),
            "last_vec4": maximum(0, x.spec.quads - 1),
            "channel_count": channel_count, "channel_vec4_count": Divisor(ceil_div(channel_count, 4)),
        }  # fmt: skip
        record_gemm(
            self,
            GemmProblem(group * math.prod(window.strides), y.shape[0] * math.prod(phase_size), filter_count, k),
            Matrix(x, 0, x.packing, group == 1 or channel_count % 4 == 0),
            Matrix(b, k * padded_filter_count, padded_filter_count, True),
            result,
            epilogue,
            Loader("transposed_im2col", "conv/conv_transpose_im2col.glsl", {"RAGGED": phases.is_ragged}, params),
        )

    def _dispatch_depthwise(
        self, x: Tensor, weights: Tensor, y: Tensor, geometry: dict[str, Param], epilogue: Epilogue
    ) -> None:
        output_params = get_output_params(Matrix(y, 0, y.packing, True), 1, y.shape[1])
        self.dispatch(
            "conv/conv_transpose_depthwise.comp",
            reads={"a": x, "b": weights, **epilogue.reads},
            writes={"y": y},
            defines={"Y_VEC4_ALIGNED": True},
            params={**geometry, **epilogue.params, **output_params, "channel_vec4_count": Divisor(y.packing // 4)},
            snippets={"epilogue": epilogue.text},
            threads=y.spec.quads,
        )

    def _resolve_window(self, input_size: Shape, kernel: Shape) -> Window:
        """Return a window whose pads are the elements cropped from the full output."""
        window, rank = _validate_options(self.options, kernel), len(input_size)
        output_padding = validate_axis_values("output_padding", self.output_padding or (0,) * rank, rank, 0)
        if self.output_shape and len(self.output_shape) not in (rank, rank + 2):
            raise InvalidArgumentError(f"output_shape must have {rank} values, got {list(self.output_shape)}")
        axes = []
        for axis, (size, stride) in enumerate(zip(input_size, window.strides, strict=True)):
            full_size = (size - 1) * stride + (kernel[axis] - 1) * window.dilations[axis] + 1 + output_padding[axis]
            before = window.pads_before[axis]
            count = full_size - before - window.pads_after[axis]
            if self.output_shape or self.options.auto_pad.startswith("SAME"):
                count = self.output_shape[axis - rank] if self.output_shape else size * stride
                total = max(0, full_size - count)
                before = total // 2 if self.options.auto_pad == "SAME_UPPER" else total - total // 2
            if count < 1 and size:
                raise InvalidArgumentError(
                    f"pads or output_shape crop an output axis of size {full_size} to {count}; expected at least 1"
                )
            axes.append((max(count, 0), before, full_size - count - before))
        output_size, pads_before, pads_after = zip(*axes, strict=True)
        return window._replace(input=input_size, output=output_size, pads_before=pads_before, pads_after=pads_after)


def pack_conv_transpose_weights(
    recorder: Recorder, weights: Tensor, *, group: int, strides: Sequence[int] | None, dilations: Sequence[int] | None
) -> Tensor:
    """Reorder contiguous weights into one matrix for each phase of each group."""
    check_weight_shape(weights.shape, group)
    phases = _make_phases(weights.shape, WindowOptions(strides, None, dilations))
    packed = recorder.scratch(_get_packed_shape(weights.shape, group, phases), weights.dtype)
    recorder.dispatch(
        "conv/conv_transpose_pack_weights.comp",
        reads={"x": view_as_unsigned(weights)},
        writes={"y": view_as_unsigned(packed)},
        params={
            **phases.get_params(),
            "channel_count": weights.shape[0] // group,
            "filter_count": group if _is_depthwise(weights.shape, group, phases) else weights.shape[1],
            "filter_vec4_count": Divisor(packed.shape[-1] // 4),
            "padded_channel_count": Divisor(packed.shape[-2]),
        },
        threads=packed.spec.quads,
    )
    return packed


def _get_packed_shape(weight_shape: Shape, group: int, phases: Phases) -> Shape:
    phase_count, tap_count = math.prod(phases.strides), math.prod(phases.max_tap_counts)
    if _is_depthwise(weight_shape, group, phases):
        return 1, phase_count, tap_count, 1, round_up(group, 4)
    return group, phase_count, tap_count, round_up(weight_shape[0] // group, 4), round_up(weight_shape[1], 4)


def _make_divisors(values: Sequence[int]) -> list[Divisor]:
    return [Divisor(value) for value in to_xyz(values, 1)]


def _validate_options(options: WindowOptions, kernel: Shape) -> Window:
    """Return the validated options with their defaults filled in. Any window is valid for an empty input."""
    return options.resolve_window((0,) * len(kernel), kernel)


def _make_phases(weight_shape: Shape, options: WindowOptions) -> Phases:
    window = _validate_options(options, weight_shape[2:])
    return Phases(window.kernel, window.strides, window.dilations)


def _is_depthwise(weight_shape: Shape, group: int, phases: Phases) -> bool:
    return weight_shape[:2] == (group, 1) and math.prod(phases.max_tap_counts) <= _MAX_DEPTHWISE_TAPS
