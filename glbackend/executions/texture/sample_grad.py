"""The gradient of sampling with respect to the texture, summed in fixed point: see glsl/texture/fixed_point.glsl."""

import functools
import math
from collections.abc import Sequence

from glbackend.core.integer_math import ceil_div, next_power_of_two, round_up
from glbackend.core.spec import FLOAT32, MAX_ELEMENTS, UINT32, TensorSpec, make_spec
from glbackend.core.tensor import Tensor
from glbackend.errors import UnsupportedError
from glbackend.executions.texture.rows import convert_to_rows, fill_rows, make_row_reader_settings, make_rows_spec
from glbackend.executions.texture.sampler import Border, Filter, FootprintSettings, Sampler, check_input_count
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param

_INT64_ATOMICS = "GL_NV_shader_atomic_int64"
_LOCAL_SIZE = 256
_SCALE_THREAD_VEC4S = 4
# Atomics on one address serialise, so workgroups are distributed over several replicas of a small texture's sums.
_MAX_REPLICAS = 32
_MAX_REPLICATED_SUMS = 2**18
_MIN_SAMPLES_PER_REPLICA = 16  # for each texel
_WINDOW_SIDES = {1: 24, 2: 24, 3: 20, 4: 17}  # by channel count: five windows fit a compute unit of an H100
# For a small gradient, a few workgroups both find the scale and clear the sums, which saves two dispatches.
_FUSED_CLEAR_GROUPS, _FUSED_CLEAR_LOCAL_SIZE = 32, 1024
_MAX_FUSED_CLEAR_VEC4S = _FUSED_CLEAR_GROUPS * _FUSED_CLEAR_LOCAL_SIZE * _SCALE_THREAD_VEC4S


class GLTextureSampleGrad(Execution):
    """The gradient of `GLTextureSample` with respect to the texture. Its bits are the same in every run.

    The inputs are [dy, coords] or [dy, coords, lod], where dy is the gradient with respect to the samples. The output
    has the shape `texture_shape`, and the dtype and storage of dy.

    Args:
        backend: The backend that owns the tensors.
        texture_shape: [N, H, W, C], or [N, 6, S, S, C] for a cube map.
        filter: As for `GLTextureSample`.
        border: As for `GLTextureSample`.

    Raises:
        InvalidArgumentError: If an option is invalid or, once the inputs are given, if their shapes do not fit.
        UnsupportedError: If an input is neither float32 nor float16, or the texture is too large for the device.
    """

    any_layout = True

    def __init__(
        self, backend: Runtime, texture_shape: Sequence[int], filter: Filter = "linear", border: Border = "clamp"
    ) -> None:
        super().__init__(backend)
        self.texture_shape = make_spec(texture_shape, FLOAT32, "buffer", None, None).shape
        self.sampler = Sampler(filter, border)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        check_input_count(inputs, "dy", "coords")
        dy, *coords_and_lod = inputs
        self.sampler.check_gradient(dy, self.texture_shape, coords_and_lod)
        return [make_rows_spec(self.texture_shape, dy)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (y,), device = outputs, self.backend.device
        if y.size == 0:
            return
        dy = convert_to_rows(self, inputs[0])
        mip_chain, reads, defines, params = self.sampler.make_footprint_settings(self, y.shape, inputs[1:])
        samples_per_texture = math.prod(dy.shape[:3]) // y.shape[0]
        sum_count = round_up(mip_chain.total_texel_count * y.shape[-1], 4)
        if 8 * sum_count > max(device.max_buffer_bytes, 4 * device.max_view_texels):
            raise UnsupportedError(f"the gradient of a texture of shape {list(y.shape)} is too large for {device.name}")
        replica_count = self._get_replica_count(sum_count, samples_per_texture // math.prod(y.shape[1:-1]))
        sums = self.scratch((replica_count, sum_count, 2), UINT32)
        is_small = max(_count_vec4s(dy), sums.spec.quads) <= _MAX_FUSED_CLEAR_VEC4S
        fuses_clear = dy.size and is_small and not device.software
        maxima_count = _FUSED_CLEAR_GROUPS if fuses_clear else 1
        status = self.scratch((maxima_count + ceil_div(sum_count, 16),), UINT32)
        dy_defines, dy_params = make_row_reader_settings({"dy": dy})
        footprint = FootprintSettings(
            mip_chain, reads | {"dy": dy}, defines | dy_defines | {"MAXIMA": maxima_count}, params | dy_params
        )
        # The sum of every sample's largest contribution still fits 63 bits.
        magnitude_bits = 62 - samples_per_texture.bit_length()
        params = {
            **footprint.params,
            "sum_count": sum_count,
            "replica_count": replica_count,
            "magnitude_bits": magnitude_bits,
        }

        state = {"sums": sums, "status": status}
        if fuses_clear:
            self._dispatch_scale(dy, footprint, state, fuses_clear=True)
        else:
            self._dispatch_clear(status)
            self._dispatch_scale(dy, footprint, {"status": status}, fuses_clear=False)
            self._dispatch_clear(sums)  # last, so that the sums are still in the cache
        self._dispatch_scatter(dy, footprint, {**params, "channel_count": Divisor(y.shape[-1])}, state)
        has_mipmaps = "lod" in reads
        if y.packing == 1 and not has_mipmaps:
            y = y.view_with_shape(1, y.size)  # one row, so that it is vec4-aligned whatever the channel count
        fill_rows(self, "texture/grad_resolve.comp", y, state, {"MIPMAPS": has_mipmaps, "MAXIMA": maxima_count}, params)

    def _get_replica_count(self, sum_count: int, samples_per_texel: int) -> int:
        """Return a power of two."""
        limit = min(_MAX_REPLICAS, _MAX_REPLICATED_SUMS // sum_count, samples_per_texel // _MIN_SAMPLES_PER_REPLICA)
        return 1 if self.backend.device.software or limit < 1 else 1 << (limit.bit_length() - 1)

    def _dispatch_clear(self, tensor: Tensor) -> None:
        self.dispatch("texture/clear.comp", writes={"y": tensor}, threads=tensor.spec.quads)

    def _dispatch_scale(
        self, dy: Tensor, footprint: FootprintSettings, writes: dict[str, Tensor], fuses_clear: bool
    ) -> None:
        vec4_count = _count_vec4s(dy)
        if fuses_clear:
            group_count, local_size = _FUSED_CLEAR_GROUPS, _FUSED_CLEAR_LOCAL_SIZE
            thread_vec4s = ceil_div(vec4_count, group_count * local_size)
        else:
            thread_vec4s, local_size = _SCALE_THREAD_VEC4S, _LOCAL_SIZE
            group_count = ceil_div(vec4_count, thread_vec4s * local_size)
        sizes = {f"{name}_size": tensor.size for name, tensor in writes.items()}
        self.dispatch(
            "texture/grad_scale.comp",
            reads=footprint.reads,
            writes=writes,
            defines={**footprint.defines, "THREAD_VEC4S": thread_vec4s},
            params={**footprint.params, **sizes, "vec4_count": vec4_count},
            groups=group_count,
            local_size=local_size,
        )

    def _dispatch_scatter(
        self, dy: Tensor, footprint: FootprintSettings, params: dict[str, Param], writes: dict[str, Tensor]
    ) -> None:
        device, channel_count = self.backend.device, dy.shape[-1]
        has_int64_atomics = device.has_int64 and _INT64_ATOMICS in device.extensions
        lane_count = self._get_column_lane_count(dy)
        dispatch = functools.partial(
            self.dispatch,
            reads=footprint.reads,
            writes=writes,
            snippets={"extensions": f"#extension {_INT64_ATOMICS} : require" if has_int64_atomics else ""},
            local_size=_LOCAL_SIZE,
        )
        defines = {**footprint.defines, "INT64_ATOMICS": has_int64_atomics, "COLUMN_LANES": lane_count}
        if device.software or channel_count > 4 or "lod" in footprint.reads:
            dispatch("texture/grad_scatter.comp", defines=defines, params=params, threads=dy.size * lane_count)
            return
        side, width = _WINDOW_SIDES[channel_count], footprint.mip_chain.shape[-2]
        tile_params, tile_count = _tile_samples(row_count=dy.shape[0] * dy.shape[1], column_count=dy.shape[2])
        dispatch(
            "texture/grad_window.comp",
            defines={**defines, "CHANNELS": channel_count, "SIDE": side},
            params={**params, **tile_params, "window_margin": side // 2 * width + min(side, width) // 2},
            groups=tile_count,
        )

    def _get_column_lane_count(self, dy: Tensor) -> int:
        """Where a texel's sums fill only part of a cache line, its neighbour's go in the same transaction."""
        is_narrow = dy.shape[-1] <= 4 and 2 * dy.size <= MAX_ELEMENTS
        return 2 if is_narrow and self.sampler.filter == "linear" and not self.backend.device.software else 1


def _count_vec4s(dy: Tensor) -> int:
    return math.prod(dy.shape[:3]) * ceil_div(dy.shape[-1], 4)


def _tile_samples(row_count: int, column_count: int) -> tuple[dict[str, Param], int]:
    """Divide the samples into a tile for each workgroup, as square as possible. Return the params and the count."""
    max_width = max(math.isqrt(_LOCAL_SIZE), _LOCAL_SIZE // next_power_of_two(row_count))
    width = min(next_power_of_two(column_count), max_width)
    height, tile_columns = _LOCAL_SIZE // width, ceil_div(column_count, width)
    params: dict[str, Param] = {
        "sample_rows": row_count, "sample_columns": column_count,
        "tile_width": Divisor(width), "tile_height": height, "tile_columns": Divisor(tile_columns),
    }  # fmt: skip
    return params, tile_columns * ceil_div(row_count, height)
