"""Sampling a texture."""

from collections.abc import Sequence

from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.executions.texture.reader import TextureReader
from glbackend.executions.texture.rows import has_vec4_aligned_rows, make_rows_spec, uses_scalar_stores
from glbackend.executions.texture.sampler import check_float_dtype, check_input_count


class GLTextureSample(TextureReader):
    """Samples a 2-D texture or a cube map.

    The inputs are [texture, coords] or [texture, coords, lod]. A texture [N, H, W, C] takes coords [N, Ho, Wo, 2] over
    [0, 1]², and a cube map [N, 6, S, S, C] takes directions [N, Ho, Wo, 3 or more]. A texture with N = 1 is shared by
    the whole batch. lod, which broadcasts to [N, Ho, Wo], interpolates between mipmap levels. The output has the shape
    [N, Ho, Wo, C], and the texture's dtype and storage.

    Args:
        backend: The backend that owns the tensors.
        filter: "linear" or "nearest".
        border: "clamp"; for a 2-D texture also "zero" or "wrap", and for a cube map also "seamless".

    Raises:
        InvalidArgumentError: If an option is unknown or, once the inputs are given, if their shapes do not fit.
        UnsupportedError: If an input is neither float32 nor float16, or a side of the texture exceeds 2²⁴.
    """

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        check_input_count(inputs, "texture", "coords")
        texture, *coords_and_lod = inputs
        check_float_dtype("texture", texture)
        return [make_rows_spec(self.sampler.infer_sample_shape(texture.shape, coords_and_lod), texture)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (texture, *coords_and_lod), (y,), device = inputs, outputs, self.backend.device
        if y.size == 0:
            return
        footprint = self.sampler.make_footprint_settings(self, texture.shape, coords_and_lod)
        reads = self._stage_texture(texture, y)
        # On a GPU, adjacent invocations that load adjacent words of a buffer share one transaction. With two or three
        # channels, that gains less on most images than recomputing the footprint costs.
        per_channel = reads["x"].storage == "buffer" and y.shape[-1] not in (2, 3) and not device.software
        vec4_aligned = has_vec4_aligned_rows(y) or (not per_channel and uses_scalar_stores(device, y))
        self._dispatch_rows("texture/sample.comp", y, footprint, reads, vec4_aligned, 1 if per_channel else 4)
