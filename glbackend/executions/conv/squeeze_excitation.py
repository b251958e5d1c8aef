"""Squeeze-and-excitation: the channel means pass through two pointwise convolutions, whose result gates the image."""

import math
from collections.abc import Sequence

from glbackend.core.integer_math import ceil_div, minimum, round_up
from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.executions.conv.fused_conv import ConvPairExecution, infer_fusible_output
from glbackend.executions.elementwise.codegen import GeneratedCode
from glbackend.shader.params import Divisor, Param

# These match conv/squeeze_excitation.glsl.
_LOCAL_SIZE, _BLOCK_CHANNELS, _PIXEL_THREADS, _PIXEL_STRIDE = 256, 32, 32, 128
_MAX_CHUNK_PIXELS = 2**15  # bounds the length of each sum
_MAX_THREAD_GROUPS = 16
_SQUEEZE_GROUPS_PER_COMPUTE_UNIT, _EXCITE_GROUPS_PER_COMPUTE_UNIT = 2, 4


class GLSqueezeExcitation(ConvPairExecution):
    """The mean, both convolutions and the gating in two dispatches. The second epilogue takes x as its operand."""

    def infer_specs(self, x: TensorSpec) -> tuple[TensorSpec, TensorSpec] | None:
        if (
            not x.size
            or self.backend.device.software
            or self.first.weight_shape[0] > _LOCAL_SIZE
            or self.second.weight_shape[:1] != x.shape[1:2]
        ):
            return None
        hidden = infer_fusible_output(self.first, TensorSpec((*x.shape[:2], *[1] * (len(x.shape) - 2)), x.dtype))
        return (hidden, y) if hidden and (y := infer_fusible_output(self.second, hidden, x.to_contiguous())) else None

    def dispatch_kernels(
        self, x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], y: Tensor, activations: GeneratedCode
    ) -> None:
        batch_size, hidden_count = x.shape[0], self.first.weight_shape[0]
        hidden_vec4_count = ceil_div(hidden_count, 4)
        partial_count, params = self._partition_image(x, _SQUEEZE_GROUPS_PER_COMPUTE_UNIT)
        partial_sums = self.scratch((batch_size, partial_count, 4 * hidden_vec4_count))
        self.dispatch(
            "conv/squeeze.comp",
            reads={"x": x, "weights": weights[0]},
            writes={"y": partial_sums},
            params={
                **params,
                "hidden_vec4_count": Divisor(hidden_vec4_count),
                "mean_scale": 1 / math.prod(x.shape[2:]),
            },
            groups=batch_size * partial_count,
            local_size=_LOCAL_SIZE,
        )
        groups_per_image, params = self._partition_image(x, _EXCITE_GROUPS_PER_COMPUTE_UNIT)
        self.dispatch(
            "conv/excite.comp",
            reads={
                "x": x, "partial_sums": partial_sums, "first_bias": biases[0], "weights": weights[1],
                "second_bias": biases[1],
            },
            writes={"y": y},
            defines={"HIDDEN_PER_THREAD": ceil_div(hidden_count, 2 * _PIXEL_THREADS) * 2},
            params={
                **params, **activations.params, "hidden_count": hidden_count,
                "hidden_vec4_count": Divisor(hidden_vec4_count), "partial_count": partial_count,
                "thread_group_count": minimum(min(_MAX_THREAD_GROUPS, _LOCAL_SIZE // hidden_vec4_count), partial_count),
            },
            snippets={"expressions": activations.text},
            groups=batch_size * groups_per_image,
            local_size=_LOCAL_SIZE,
        )  # fmt: skip

    def _partition_image(self, x: Tensor, groups_per_compute_unit: int) -> tuple[int, dict[str, Param]]:
        """Return the number of workgroups for each image, and the uniforms of conv/squeeze_excitation.glsl."""
        pixel_count, block_count = math.prod(x.shape[2:]), ceil_div(x.shape[1], _BLOCK_CHANNELS)
        target_chunk_count = ceil_div(
            groups_per_compute_unit * self.backend.device.compute_unit_count, x.shape[0] * block_count
        )
        chunk_size = minimum(round_up(ceil_div(pixel_count, target_chunk_count), _PIXEL_STRIDE), _MAX_CHUNK_PIXELS)
        chunk_count = ceil_div(pixel_count, chunk_size)
        return block_count * chunk_count, {
            "pixel_count": pixel_count, "channel_count": x.shape[1], "channel_vec4_count": x.packing // 4,
            "channel_block_count": Divisor(block_count), "chunk_size": chunk_size, "chunk_count": Divisor(chunk_count),
            "pixel_stride": _PIXEL_STRIDE,
        }  # fmt: skip
