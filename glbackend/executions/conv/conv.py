"""Convolution: an implicit GEMM, unless the depthwise or the Winograd kernels apply."""

import math
from collections.abc import Sequence

import numpy as np

from glbackend.core.integer_math import ceil_div, maximum, round_up
from glbackend.core.spec import Shape, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.conv.depthwise import is_depthwise, record_depthwise
from glbackend.executions.conv.winograd import is_winograd_faster, is_winograd_supported, record_winograd
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.gemm.epilogue import Epilogue, GemmExecution
from glbackend.executions.gemm.gemm import MATRIX_A, MATRIX_B, Loader, Matrix, record_gemm
from glbackend.executions.gemm.tiles import GemmProblem
from glbackend.executions.strided.copy import view_as_unsigned
from glbackend.executions.window import make_window_options, to_int_tuple
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor


class GLConv(GemmExecution):
    """Convolution over one to three spatial axes, with the layouts and parameters of ONNX's Conv.

    The inputs are `[x, weights]`, of shapes `[N, C, *spatial]` and `[filters, C / group, *kernel]` and of the same
    numeric dtype, in any storage and packing. The output has shape `[N, filters, *output]`, and the dtype and storage
    of `x`. float16 is accumulated in float32. There is no bias input; `functional.conv` has one.

    Args:
        backend: The backend that runs the execution.
        strides: The distance between windows along each spatial axis; 1 by default.
        pads: The zero padding at the start of each spatial axis, then at the end of each; 0 by default.
        dilations: The distance between the kernel's taps along each spatial axis; 1 by default.
        auto_pad: "NOTSET" uses `pads`, and "VALID" does not pad. "SAME_UPPER" and "SAME_LOWER" pad to an output size
            of ceil(size / stride), with any odd element at the end or at the start.
        group: The number of groups into which the channels and the filters are divided.
        epilogue: For the graph compiler: an elementwise expression of the result and of any further inputs.
        channels_last: Whether `outputs_for` allocates a channels-last buffer. The kernels read and write that layout,
            so it saves two copies between consecutive convolutions.
        weight_shape: For the graph compiler: the original shape of weights that `pack_conv_weights` has packed.
            Without it, the weights are packed in every run.

    Raises:
        InvalidArgumentError: If an argument is invalid; from `outputs_for` and `onResize`, if there are not two
            inputs, or their shapes or dtypes do not match each other or the arguments.
        UnsupportedError: From `outputs_for` and `onResize`, for more than three spatial axes.
    """

    b_loader: Loader = MATRIX_B

    def __init__(
        self,
        backend: Runtime,
        *,
        strides: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        auto_pad: str = "NOTSET",
        group: int = 1,
        epilogue: Expression | None = None,
        channels_last: bool = False,
        weight_shape: Shape | None = None,
    ) -> None:
        super().__init__(backend, epilogue)
        self.options = make_window_options(strides, pads, dilations, auto_pad)
        self.group, self.channels_last = validate_group(group), channels_last
        self.weight_shape = to_int_tuple("weight_shape", weight_shape)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (y,) = super().output_specs(inputs)
        if self.weight_shape and self.b_loader is MATRIX_B:
            check_packed_weights(inputs[1], _get_packed_shape(self.weight_shape, self.group))
        return [y if self.channels_last else y.with_storage(inputs[0].storage)]

    def infer_gemm_spec(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        weight_shape = self.weight_shape or b.shape
        check_weight_shape(weight_shape, self.group)
        if len(a.shape) != len(weight_shape) or a.shape[1] != weight_shape[1] * self.group:
            raise InvalidArgumentError(
                f"weights {list(weight_shape)} with group={self.group} do not fit an input of shape {list(a.shape)}: "
                f"expected rank {len(weight_shape)} and {weight_shape[1] * self.group} channels"
            )
        window = self.options.resolve_window(a.shape[2:], weight_shape[2:])
        return TensorSpec((a.shape[0], weight_shape[0], *window.output), a.dtype).to_channels_last()

    def get_column_axis(self, a: TensorSpec, b: TensorSpec) -> int:
        return 1 - len(a.shape)

    def dispatch_gemm(self, a: Tensor, b: Tensor, y: Tensor, epilogue: Epilogue) -> None:
        weight_shape, group, device = self.weight_shape or b.shape, self.group, self.backend.device
        window = self.options.resolve_window(a.shape[2:], weight_shape[2:])
        x = self.convert(a, a.spec.to_channels_last())
        weights = b if self.weight_shape else pack_conv_weights(self, self.convert(b), group=group)
        if is_depthwise(weight_shape, group):
            record_depthwise(self, x, weights, y, window, epilogue)
            return
        filter_count, channel_count = weight_shape[0] // group, weight_shape[1]  # in each group
        k, padded_filter_count = window.tap_count * round_up(channel_count, 4), round_up(filter_count, 4)
        problem = GemmProblem(group, y.shape[0] * math.prod(window.output), filter_count, k)
        if group == 1 and self.b_loader is MATRIX_B and is_winograd_supported(device, x, y, window):
            is_faster = is_winograd_faster(self, x, y, window)
            if self.choose("winograd", (x.shape, y.shape, x.dtype.char), [is_faster, not is_faster]):
                record_winograd(self, x, weights, y, window, epilogue)
                return
        params = {
            **window.get_params(),
            "channel_count": channel_count,
            "last_vec4": maximum(0, x.spec.quads - 1),
            "channel_vec4_count": Divisor(ceil_div(channel_count, 4)),
            "kernel_size": [Divisor(size) for size in (*window.kernel[::-1], 1)[:2]],
        }
        defines = {**window.get_defines(), "A_LANES": min(channel_count, 4)}
        record_gemm(
            self,
            problem,
            Matrix(x, 0, x.packing, group == 1 or channel_count % 4 == 0),
            Matrix(weights, k * padded_filter_count, padded_filter_count, True),
            Matrix(y, filter_count, y.packing, group == 1 or filter_count % 4 == 0),
            epilogue,
            MATRIX_A if window.is_pointwise and group == 1 else Loader("im2col", "conv/im2col.glsl", defines, params),
            self.b_loader,
        )


def validate_group(group: int) -> int:
    if not isinstance(group, int | np.integer) or group < 1:
        raise InvalidArgumentError(f"group must be a positive integer, got {group!r}")
    return int(group)


def check_weight_shape(shape: Shape, group: int) -> None:
    """Raise unless `shape` is valid for the weights of a convolution or of a transposed one."""
    if len(shape) < 3 or group < 1 or shape[0] % group:
        raise InvalidArgumentError(
            f"weights must have rank 3 or more and a first size that is a multiple of group={group}, got {list(shape)}"
        )


def check_packed_weights(weights: TensorSpec, expected_shape: Shape) -> None:
    if weights.shape != expected_shape or weights.packing != 1:
        raise InvalidArgumentError(
            f"weight_shape requires prepacked weights of shape {list(expected_shape)}, got {weights}"
        )


def pack_conv_weights(recorder: Recorder, weights: Tensor, *, group: int) -> Tensor:
    """Reorder contiguous weights into the matrices that the kernels read. The layout is the same for every tile."""
    check_weight_shape(weights.shape, group)
    matrix_count, tap_count, padded_channel_count, padded_filter_count = shape = _get_packed_shape(weights.shape, group)
    packed = recorder.scratch(shape, weights.dtype)
    recorder.dispatch(
        "conv/pack_weights.comp",
        reads={"x": view_as_unsigned(weights)},
        writes={"y": view_as_unsigned(packed)},
        params={
            "filter_vec4_count": Divisor(padded_filter_count // 4),
            "padded_channel_count": Divisor(padded_channel_count),
            "tap_count": Divisor(tap_count),
            "filter_count": weights.shape[0] // matrix_count,
            "channel_count": weights.shape[1],
        },
        threads=packed.spec.quads,
    )
    return packed


def _get_packed_shape(weight_shape: Shape, group: int) -> Shape:
    filter_count, channel_count, *kernel = weight_shape
    if is_depthwise(weight_shape, group):
        return 1, math.prod(kernel), 1, round_up(filter_count, 4)
    return group, math.prod(kernel), round_up(channel_count, 4), round_up(filter_count // group, 4)
