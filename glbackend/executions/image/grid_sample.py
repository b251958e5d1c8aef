"""Sampling images at the points of a grid."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from glbackend.core.spec import DType, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError, check_choice
from glbackend.executions.image.compute_dtype import check_same_float_dtype, get_compute_dtype, make_dtype_defines
from glbackend.executions.image.output_layout import write_in_layout
from glbackend.executions.image.resize_taps import InterpolationMode
from glbackend.executions.loop_limit import check_loop_limit
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.accessors import get_glsl_type
from glbackend.shader.params import Divisor

PaddingMode = Literal["zeros", "border", "reflection"]

_TAPS_PER_AXIS = {"nearest": 1, "linear": 2, "cubic": 4}


class GLGridSample(Execution):
    """ONNX's GridSample, or PyTorch's `grid_sample`, over any number of spatial axes.

    The inputs are x, of shape [N, C, H, W], and a floating-point grid of shape [N, Ho, Wo, 2]. The grid holds (x, y)
    coordinates, with -1 and 1 at the image's edges. The output has the shape [N, C, Ho, Wo] and the dtype of x.

    Args:
        backend: The backend that owns the tensors.
        mode: "nearest", "linear" or "cubic".
        padding_mode: What a tap outside x reads: "zeros", "border" or "reflection".
        align_corners: Whether -1 and 1 are the centres of the corner pixels, rather than their outer edges.
        channels_last: Whether the output stays in the kernel's channels-last layout, which saves a copy.

    Raises:
        InvalidArgumentError: If a mode is unknown or, once the inputs are given, if the grid does not fit x.
        UnsupportedError: If x is bool or a 64-bit integer, and `mode` is not "nearest".
    """

    input_count = 2
    any_layout = True

    def __init__(
        self,
        backend: Runtime,
        *,
        mode: InterpolationMode = "linear",
        padding_mode: PaddingMode = "zeros",
        align_corners: bool = False,
        channels_last: bool = False,
    ) -> None:
        super().__init__(backend)
        check_choice("mode", mode, InterpolationMode)
        check_choice("padding_mode", padding_mode, PaddingMode)
        self.mode, self.padding_mode = mode, padding_mode
        self.align_corners, self.channels_last = bool(align_corners), channels_last

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        x, grid = inputs
        rank = len(x.shape) - 2
        if rank < 1:
            raise InvalidArgumentError(f"x must have the shape [N, C, *spatial axes], got {list(x.shape)}")
        if (len(grid.shape), grid.shape[:1], grid.shape[-1:]) != (len(x.shape), x.shape[:1], (rank,)):
            raise InvalidArgumentError(
                f"a grid of shape {list(grid.shape)} does not fit x of shape {list(x.shape)}: "
                f"expected [{x.shape[0]}, {'*, ' * rank}{rank}]"
            )
        check_same_float_dtype(grid=grid)
        self._get_compute_dtypes(x.dtype, grid.dtype)
        y = TensorSpec(x.shape[:2] + grid.shape[1:-1], x.dtype)
        if y.size and not x.size:
            raise InvalidArgumentError(f"cannot sample x of the empty shape {list(x.shape)}")
        return [y.to_channels_last() if self.channels_last else y.with_storage(x.storage)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x, grid), (y,) = inputs, outputs
        if y.size == 0:
            return
        rank = x.ndim - 2
        check_loop_limit(self.backend.device, _TAPS_PER_AXIS[self.mode] ** rank, rank + 2, "taps")
        value_dtype, coord_dtype = self._get_compute_dtypes(x.dtype, grid.dtype)
        defines = make_interpolation_defines(rank, coord_dtype, self.mode, self.padding_mode, self.align_corners)
        with write_in_layout(self, y, TensorSpec(y.shape, y.dtype).to_channels_last()) as target:
            self.dispatch(
                "image/grid_sample.comp",
                reads={"x": self.convert(x, x.spec.to_channels_last()), "grid": self.convert(grid)},
                writes={"y": target},
                defines=make_dtype_defines(value_dtype, y.dtype) | defines,
                params={
                    "channel_vec4s": Divisor(target.packing // 4), "input_size": x.shape[:1:-1],
                    "input_pixels": math.prod(x.shape[2:]), "output_pixels": Divisor(math.prod(y.shape[2:])),
                },
                threads=target.spec.quads,
            )  # fmt: skip

    def _get_compute_dtypes(self, x_dtype: DType, grid_dtype: DType) -> tuple[DType, DType]:
        """Return the dtypes of the values and of the coordinates."""
        coord_dtype = get_compute_dtype(grid_dtype)
        if self.mode == "nearest":
            return x_dtype, coord_dtype
        dtype = np.promote_types(coord_dtype, get_compute_dtype(x_dtype))
        return dtype, dtype


def make_interpolation_defines(
    rank: int,
    coord_dtype: DType,
    mode: InterpolationMode = "linear",
    padding_mode: PaddingMode = "zeros",
    align_corners: bool = False,
) -> dict[str, object]:
    """Return the defines of image/interpolate.glsl."""
    return {
        "RANK": rank, "COORD": get_glsl_type(coord_dtype), "TAPS": _TAPS_PER_AXIS[mode], "ALIGN_CORNERS": align_corners,
        "BORDER": padding_mode == "border", "REFLECTION": padding_mode == "reflection",
    }  # fmt: skip
