"""The kernel that resizes, pads and colour-converts a batch of images: frames/resample.comp."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import UnsupportedError
from glbackend.executions.loop_limit import check_loop_limit
from glbackend.frames.color import ColorTransform
from glbackend.runtime.recorder import Recorder
from glbackend.shader.accessors import choose_access
from glbackend.shader.params import Divisor, Param

Filter = Literal["antialias", "linear", "nearest"]
_ITERATIONS_PER_TAP = 4  # llvmpipe also counts the iterations of the inner loops over channels


class Span(NamedTuple):
    """The interval that the whole frame occupies on one axis of an image, in pixels. It may exceed the image."""

    start: float
    length: float
    image_size: int
    flipped: bool = False

    def get_pixel_bounds(self) -> tuple[int, int]:
        """Return the first and the last pixel that the span overlaps."""
        first = min(max(math.floor(self.start), 0), self.image_size - 1)
        return first, max(first, min(math.ceil(self.start + self.length), self.image_size) - 1)


class ImageGeometry(NamedTuple):
    """How a tensor stores images. `axes` are its column, row and channel axes; axis 0 is the batch."""

    axes: tuple[int, int, int]
    spans: tuple[Span, Span]  # horizontal, vertical


def record_resample(
    recorder: Recorder,
    tensors: tuple[Tensor, Tensor],
    geometries: tuple[ImageGeometry, ImageGeometry],
    colors: ColorTransform,
    filter: Filter,
    texture_defines: tuple[tuple[str, object], ...],
) -> None:
    """Record the resampling of `tensors[0]` into `tensors[1]`. Both have rank 4."""
    x, target = tensors
    device = recorder.backend.device
    x = recorder.convert(x) if StridedView.from_tensor(x).axis_packing else x
    y = (
        target
        if target.storage == "texture" or target.spec.is_contiguous
        else recorder.scratch(target.spec.to_contiguous())
    )
    span_pairs = list(zip(geometries[0].spans, geometries[1].spans, strict=True))
    scales = [source.length / span.length for source, span in span_pairs]
    radii = [max(scale, 1.0) if filter == "antialias" else 1.0 for scale in scales]
    tap_count = math.ceil(math.prod(2 * radius + 2 for radius in radii))
    check_loop_limit(
        device, tap_count, _ITERATIONS_PER_TAP, "antialiasing taps for each pixel, which filter='linear' avoids,"
    )
    defines = {**dict(texture_defines), "NEAREST": filter == "nearest"}
    defines["Y_MAX"] = np.iinfo(y.dtype).max if y.dtype.kind == "u" else 0
    params: dict[str, Param] = {}
    for name, tensor, geometry in (("x", x, geometries[0]), ("y", y, geometries[1])):
        strides = [StridedView.from_tensor(tensor).strides[axis] for axis in (0, *geometry.axes)]
        channel_count = tensor.shape[geometry.axes[2]]
        defines[f"{name.upper()}_CHANNELS"] = channel_count
        is_aligned = strides[3] == 1 and all(stride % 4 == 0 for stride in strides[:3])
        defines[f"{name.upper()}_VEC4_ACCESS"] = is_aligned and (channel_count == 4 or name == "x")
        params[f"{name}_strides"] = strides
        params[f"{name}_origin"] = [span.image_size - 1 if span.flipped else 0 for span in geometry.spans]
        params[f"{name}_step"] = [-1 if span.flipped else 1 for span in geometry.spans]
    if not (defines["Y_VEC4_ACCESS"] or choose_access("y", y, True, device).scalar_stores):
        raise UnsupportedError(f"{y.spec} is too large for a shader on {device.name}")
    params["x_first"], params["x_last"] = zip(*(source.get_pixel_bounds() for source, _ in span_pairs), strict=True)
    params["y_first"], params["y_last"] = zip(
        *(_compute_target_bounds(source, span) for source, span in span_pairs), strict=True
    )
    columns, rows = geometries[1].spans
    recorder.dispatch(
        "frames/resample.comp",
        reads={"x": x},
        writes={"y": y},
        defines=defines,
        params={
            **params, "y_width": Divisor(columns.image_size), "y_height": Divisor(rows.image_size),
            "scale": scales, "radii": radii,
            "x_anchor": [float(source.start) for source, _ in span_pairs],
            "y_anchor": [int(span.start) for _, span in span_pairs],
            # A centre exactly between two pixels selects the later one, regardless of float32 rounding.
            "tie_bias": [0.25 / span.length for _, span in span_pairs],
            "color_matrix": colors.matrix.T.ravel().tolist(), "color_offset": colors.offset.tolist(),
            "fill": colors.fill.tolist(),
        },
        threads=y.shape[0] * rows.image_size * columns.image_size,
        local_size=64,
    )  # fmt: skip
    if y is not target:
        recorder.copy(y, target)


def _compute_target_bounds(source: Span, target: Span) -> tuple[int, int]:
    """Return the first and the last target pixel that is in the frame and has its centre in the source image."""
    scale = target.length / source.length
    low, high = (target.start + (edge - source.start) * scale for edge in (0, source.image_size))
    first, last = target.get_pixel_bounds()
    return max(first, math.ceil(low - 0.5)), min(last, math.ceil(high - 0.5) - 1)
