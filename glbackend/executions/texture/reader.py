"""The base class of the executions that read a texture."""

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import TensorSpec
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.texture.rows import convert_to_rows, fill_rows, make_row_reader_settings, make_rows_spec
from glbackend.executions.texture.sampler import Border, Filter, FootprintSettings, MipChain, Sampler
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor

# A buffer texture within these limits is first copied to an image.
_MAX_STAGED_CHANNELS, _MIN_STAGED_REUSE, _MIN_STAGED_BYTES, _MAX_STAGED_BYTES = 8, 2, 2**19, 2**26


class TextureReader(Execution):
    any_layout = True

    def __init__(self, backend: Runtime, filter: Filter = "linear", border: Border = "clamp") -> None:
        super().__init__(backend)
        self.sampler = Sampler(filter, border)

    def _dispatch_rows(
        self,
        shader: str,
        y: Tensor,
        footprint: FootprintSettings,
        reads: dict[str, Tensor],
        vec4_aligned: bool,
        scalar_store_count: int = 4,
    ) -> None:
        """`reads` holds the tensors that `shader` reads as rows, with the texture as x."""
        if "lod" in footprint.reads:
            reads["mipmaps"] = self._generate_mipmaps(reads["x"], footprint.mip_chain)
        defines, params = make_row_reader_settings(reads, vec4_aligned)
        defines, params = footprint.defines | defines, footprint.params | params
        fill_rows(self, shader, y, footprint.reads | reads, defines, params, scalar_store_count)

    def _stage_texture(self, texture: Tensor, samples: Tensor) -> dict[str, Tensor]:
        """Return the tensors through which fetch.glsl reads `texture`.

        A GPU serves scattered reads from an image about twice as fast as from a large buffer, which pays for a copy
        where each texel is read several times.
        """
        height, width, channel_count = texture.shape[-3:]
        is_reused = samples.size >= _MIN_STAGED_REUSE * texture.size
        is_large = texture.storage == "buffer" and _MIN_STAGED_BYTES <= texture.allocation.nbytes <= _MAX_STAGED_BYTES
        if not (channel_count <= _MAX_STAGED_CHANNELS and is_reused and is_large) or self.backend.device.software:
            return {"x": convert_to_rows(self, texture)}
        if channel_count > 1 or self.sampler.filter == "nearest" or min(height, width) == 1:
            return {"x": self.convert(texture, make_rows_spec(texture.shape, texture.spec._replace(storage="image")))}
        x = self.convert(texture)
        neighborhoods = StridedView(x, (x.size - width - 1, 2, 2), (1, width, 1))  # one load then gives all four taps
        return {"x": x, "neighborhoods": self.convert(neighborhoods, TensorSpec(neighborhoods.shape, x.dtype, "image"))}

    def _generate_mipmaps(self, x: Tensor, chain: MipChain) -> Tensor:
        """Return the levels after level 0, in float32."""
        channel_vec4s = ceil_div(x.shape[-1], 4)
        mipmaps = self.scratch((chain.total_texel_count - chain.count_texels(0), 4 * channel_vec4s))
        defines, params = make_row_reader_settings({"x": x, "mipmaps": mipmaps})
        params |= chain.make_params() | chain.make_level_params()
        for level in range(1, chain.last_level + 1):
            height, width = chain.get_level_size(level)
            has_odd_side = any(side > 1 and side % 2 for side in chain.get_level_size(level - 1))
            self.dispatch(
                "texture/downsample.comp",
                reads={"x": x},
                writes={"mipmaps": mipmaps},
                defines={**defines, "MIPMAPS": True, "BLOCKS": 2 if has_odd_side else 1},
                params={
                    **params, "output_level": level, "level_width": Divisor(width), "level_height": Divisor(height),
                    "texel_ratio": chain.count_texels(level) / chain.count_texels(level - 1),
                },
                threads=chain.count_texels(level) * channel_vec4s,
            )  # fmt: skip
        return mipmaps
