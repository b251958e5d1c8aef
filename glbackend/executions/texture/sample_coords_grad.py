"""The gradient of sampling with respect to the coordinates."""

from collections.abc import Sequence

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import FLOAT32, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.executions.reduce.kernel import Reduction, record_reduction
from glbackend.executions.texture.reader import TextureReader
from glbackend.executions.texture.rows import convert_to_rows, make_rows_spec
from glbackend.executions.texture.sampler import check_float_dtype, check_input_count


class GLTextureSampleCoordsGrad(TextureReader):
    """The gradient of `GLTextureSample` with respect to coords.

    The inputs are [dy, texture, coords] or [dy, texture, coords, lod], where dy is the gradient with respect to the
    samples. The output has the shape, dtype and storage of coords.

    Args:
        backend: The backend that owns the tensors.
        filter: As for `GLTextureSample`. With "nearest", the gradient is zero.
        border: As for `GLTextureSample`.

    Raises:
        InvalidArgumentError: If an option is unknown or, once the inputs are given, if their shapes do not fit.
        UnsupportedError: If an input is neither float32 nor float16, or a side of the texture exceeds 2²⁴.
    """

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        check_input_count(inputs, "dy", "texture", "coords")
        dy, texture, *coords_and_lod = inputs
        check_float_dtype("texture", texture)
        self.sampler.check_gradient(dy, texture.shape, coords_and_lod)
        coords = coords_and_lod[0]
        return [make_rows_spec(coords.shape, coords)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (dy, texture, *coords_and_lod), (y,) = inputs, outputs
        if y.size == 0:
            return
        # Each vec4 of channels has an invocation, so that a warp reads whole texels.
        channel_vec4s = ceil_div(dy.shape[-1], 4)
        partial_sums = y if channel_vec4s == 1 else self.scratch((*y.shape[:3], channel_vec4s, y.shape[3]))
        footprint = self.sampler.make_footprint_settings(self, texture.shape, coords_and_lod)
        reads = self._stage_texture(texture, dy) | {"dy": convert_to_rows(self, dy)}
        self._dispatch_rows("texture/sample_coords_grad.comp", partial_sums, footprint, reads, vec4_aligned=True)
        if partial_sums is not y:
            record_reduction(self, Reduction("sum", dtype=FLOAT32), partial_sums, [3], y)
