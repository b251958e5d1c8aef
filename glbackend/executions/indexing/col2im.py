"""Summing sliding blocks back into an image."""

import math
from collections.abc import Sequence

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import BOOL, Shape, TensorSpec, compute_strides
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.loop_limit import check_loop_limit
from glbackend.executions.strided.layout import make_contiguous_spec
from glbackend.executions.strided.map import dispatch_vec4s
from glbackend.executions.window import Window
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param

_AXIS_UNIFORMS = (
    "extents", "pads", "candidate_counts", "a_counts", "a_steps", "a_strides", "b_counts", "b_steps", "b_strides",
)  # fmt: skip


class GLCol2Im(Execution):
    """Sum the blocks in x, [N, C * taps, blocks], into an image. `windows` has a 1-D window for each spatial axis."""

    input_count = 1

    def __init__(self, backend: Runtime, windows: Sequence[Window]) -> None:
        super().__init__(backend)
        self.windows = windows
        self.block_shape = tuple(window.kernel[0] for window in windows)
        self.block_counts = tuple(window.output[0] for window in windows)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        tap_count, block_count = math.prod(self.block_shape), math.prod(self.block_counts)
        if len(x.shape) != 3 or x.shape[1] % tap_count or x.shape[2] != block_count:
            raise InvalidArgumentError(f"x must have shape [N, C * {tap_count}, {block_count}], not {list(x.shape)}")
        image_shape = [window.input[0] for window in self.windows]
        return [make_contiguous_spec((x.shape[0], x.shape[1] // tap_count, *image_shape), x.dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,), rank = inputs, outputs, len(self.windows)
        x_strides = compute_strides(self.block_shape + self.block_counts)
        axes = [_compute_axis_uniforms(window, *x_strides[axis::rank]) for axis, window in enumerate(self.windows)]
        arrays = dict(zip(_AXIS_UNIFORMS, zip(*axes, strict=True), strict=True))
        candidate_count = math.prod(arrays["candidate_counts"])
        check_loop_limit(self.backend.device, candidate_count, 4 * (rank + 2), "blocks over one pixel")
        params: dict[str, Param] = {
            "size": y.size,
            "candidate_count": candidate_count,
            "channel_stride": math.prod(self.block_shape) * x.shape[2],
            **arrays,
        }
        for name in ("extents", "candidate_counts", "a_steps", "b_steps"):
            params[name] = list(map(Divisor, arrays[name]))
        defines = {"RANK": rank, "IS_BOOL": x.dtype == BOOL}
        dispatch_vec4s(
            self, "indexing/col2im.comp", y.spec.quads, reads={"x": x}, writes={"y": y}, defines=defines, params=params
        )


def _compute_axis_uniforms(window: Window, tap_stride: int, block_stride: int) -> Shape:
    """A pixel is at tap·dilation + block·stride. The shader loops over the term with fewer candidates, called a."""
    tap = (window.kernel[0], window.dilations[0], tap_stride)
    block = (window.output[0], window.strides[0], block_stride)
    terms = min((min(a[0], ceil_div((b[0] - 1) * b[1] + 1, a[1])), *a, *b) for a, b in [(tap, block), (block, tap)])
    return window.input[0], window.pads_before[0], *terms
