"""What sampling and its gradients share: the options, the validation, and the settings of footprint.glsl."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import FLOAT16, FLOAT32, Shape, TensorSpec
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError, UnsupportedError, check_choice
from glbackend.executions.texture.rows import convert_to_rows, make_row_reader_settings
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Divisor, Param

Filter = Literal["linear", "nearest"]
Border = Literal["clamp", "zero", "wrap", "seamless"]

_MAX_SIDE = 2**24  # beyond it, float32 coordinates cannot tell texels apart


class MipChain(NamedTuple):
    """A texture's mipmap levels: see glsl/texture/levels.glsl."""

    shape: Shape
    last_level: int

    def get_level_size(self, level: int) -> tuple[int, int]:
        """Return the height and width of `level`, by OpenGL's rule."""
        return max(1, self.shape[-3] >> level), max(1, self.shape[-2] >> level)

    def count_texels(self, level: int) -> int:
        return math.prod((*self.shape[:-3], *self.get_level_size(level)))

    @property
    def total_texel_count(self) -> int:
        return sum(map(self.count_texels, range(self.last_level + 1)))

    def make_params(self) -> dict[str, Param]:
        height, width, channels = self.shape[-3:]
        return {
            "width": Divisor(width), "height": Divisor(height), "channels": channels,
            "texel_count": self.count_texels(0), "last_level": self.last_level,
            "channel_vec4s": Divisor(ceil_div(channels, 4)),
        }  # fmt: skip

    def make_level_params(self) -> dict[str, Param]:
        """Return the tables that shaders with MIPMAPS read. Their length is fixed, so a new size compiles nothing."""
        levels = [min(level, self.last_level) for level in range(_MAX_SIDE.bit_length())]
        base_area = math.prod(self.get_level_size(0))
        return {
            "level_starts": [sum(map(self.count_texels, range(level))) for level in levels],
            "level_texel_ratios": [math.prod(self.get_level_size(level)) / base_area for level in levels],
        }


class FootprintSettings(NamedTuple):
    """The dispatch arguments of a shader that includes footprint.glsl."""

    mip_chain: MipChain
    reads: dict[str, Tensor]
    defines: dict[str, object]
    params: dict[str, Param]


@dataclass(frozen=True)
class Sampler:
    filter: Filter
    border: Border

    def __post_init__(self) -> None:
        check_choice("filter", self.filter, Filter)
        check_choice("border", self.border, Border)

    def infer_sample_shape(self, texture_shape: Shape, coords_and_lod: Sequence[TensorSpec]) -> Shape:
        """Validate `texture_shape` against coords and the optional lod, and return the shape of the samples."""
        coords, *lod = coords_and_lod
        is_cube = self._validate_texture_shape(texture_shape)
        check_float_dtype("coords", coords)
        if len(coords.shape) != 4 or (coords.shape[3] < 3 if is_cube else coords.shape[3] != 2):
            expected_shape = "[N,Ho,Wo,3 or more] for a cube map" if is_cube else "[N,Ho,Wo,2] for a 2-D texture"
            raise InvalidArgumentError(f"coords must have the shape {expected_shape}, got {list(coords.shape)}")
        if texture_shape[0] not in (1, coords.shape[0]):
            raise InvalidArgumentError(
                f"the texture's batch size must be 1 or that of coords, {coords.shape[0]}, got {texture_shape[0]}"
            )
        for spec in lod:
            check_float_dtype("lod", spec)
            sizes = zip(reversed(spec.shape), reversed(coords.shape[:3]), strict=False)
            if len(spec.shape) > 3 or any(size not in (1, expected) for size, expected in sizes):
                raise InvalidArgumentError(
                    f"lod of shape {list(spec.shape)} does not broadcast to {list(coords.shape[:3])}"
                )
        return (*coords.shape[:3], texture_shape[-1])

    def check_gradient(self, dy: TensorSpec, texture_shape: Shape, coords_and_lod: Sequence[TensorSpec]) -> None:
        shape = self.infer_sample_shape(texture_shape, coords_and_lod)
        check_float_dtype("dy", dy)
        if dy.shape != shape:
            raise InvalidArgumentError(f"dy must have the samples' shape {list(shape)}, got {list(dy.shape)}")

    def make_footprint_settings(
        self, recorder: Recorder, texture_shape: Shape, coords_and_lod: Sequence[Tensor]
    ) -> FootprintSettings:
        reads = {"coords": convert_to_rows(recorder, coords_and_lod[0])}
        defines, params = make_row_reader_settings(reads)
        has_mipmaps = len(coords_and_lod) > 1
        mip_chain = MipChain(texture_shape, max(texture_shape[-3:-1]).bit_length() - 1 if has_mipmaps else 0)
        if has_mipmaps:
            lod = coords_and_lod[1]
            if lod.shape != coords_and_lod[0].shape[:3]:
                lod = recorder.convert(StridedView.from_tensor(lod).broadcast_to(coords_and_lod[0].shape[:3]))
            reads["lod"] = recorder.reshape(lod, lod.size)
            params |= mip_chain.make_level_params()
        defines |= {"CUBE": len(texture_shape) == 5, "LINEAR": self.filter == "linear", "MIPMAPS": has_mipmaps}
        defines |= {border.upper(): border == self.border for border in get_args(Border)}
        samples_per_texture = math.prod(coords_and_lod[0].shape[:3]) // max(1, texture_shape[0])
        params |= {**mip_chain.make_params(), "samples_per_texture": Divisor(samples_per_texture)}
        return FootprintSettings(mip_chain, reads, defines, params)

    def _validate_texture_shape(self, shape: Shape) -> bool:
        """Return whether `shape` is that of a cube map."""
        is_cube = len(shape) == 5
        if len(shape) not in (4, 5) or 0 in shape[1:-1] or (is_cube and (shape[1] != 6 or shape[2] != shape[3])):
            raise InvalidArgumentError(
                "texture must have the shape [N,H,W,C], or [N,6,S,S,C] for a cube map, with sides of at least 1, "
                f"got {list(shape)}"
            )
        if max(shape[-3:-1]) > _MAX_SIDE:
            raise UnsupportedError(f"a texture of shape {list(shape)} has a side over the limit of {_MAX_SIDE:,}")
        if self.border != "clamp" and is_cube != (self.border == "seamless"):
            kind = "cube map" if is_cube else "2-D texture"
            choices = "'clamp' or 'seamless'" if is_cube else "'clamp', 'zero' or 'wrap'"
            raise InvalidArgumentError(f"border for a {kind} must be {choices}, got {self.border!r}")
        return is_cube


def check_float_dtype(name: str, spec: TensorSpec) -> None:
    if spec.dtype not in (FLOAT16, FLOAT32):
        raise UnsupportedError(f"{name} must be float32 or float16, got {spec.dtype}")


def check_input_count(inputs: Sequence[TensorSpec], *names: str) -> None:
    if len(inputs) - len(names) not in (0, 1):
        raise InvalidArgumentError(f"expected the inputs {', '.join(names)} and optionally lod, got {len(inputs)}")
