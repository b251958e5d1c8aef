"""The patches of a deformable convolution."""

import math
from collections.abc import Sequence

from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.executions.image.compute_dtype import get_compute_dtype
from glbackend.executions.image.grid_sample import make_interpolation_defines
from glbackend.executions.window import Window
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor


class GLDeformableIm2Col(Execution):
    """Maps [x, offsets] or [x, offsets, mask] to interpolated patches of shape [N, C × taps, output pixels]."""

    def __init__(self, backend: Runtime, window: Window, offset_group_count: int) -> None:
        super().__init__(backend)
        self._window, self._offset_group_count = window, offset_group_count

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        x, window = inputs[0], self._window
        return [TensorSpec((x.shape[0], x.shape[1] * window.tap_count, math.prod(window.output)), x.dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        x, (y,), window = inputs[0], outputs, self._window
        reads = dict(zip(("x", "offsets", "mask"), inputs, strict=False))
        defines = make_interpolation_defines(x.ndim - 2, get_compute_dtype(x.dtype))
        self.dispatch(
            "image/deform_conv.comp",
            reads=reads,
            writes={"y": y},
            defines={**window.get_defines(), **defines, "MASKED": "mask" in reads},
            params={
                **window.get_params(),
                "output_pixels": Divisor(y.shape[2]),
                "kernel_taps": Divisor(window.tap_count),
                "channels_per_offset": Divisor(x.shape[1] // self._offset_group_count),
                "kernel_size": [Divisor(size) for size in window.kernel[::-1]],
            },
            threads=y.size,
        )
