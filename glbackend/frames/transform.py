"""`FrameTransform`: the conversion of frames to a model's input, and of its output to frames."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from glbackend.core.integer_math import round_half_up
from glbackend.core.spec import FLOAT32, DType, Shape, TensorSpec, validate_dtype
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError, check_choice
from glbackend.frames.color import ColorTransform, compute_channel_conversion, get_white_level
from glbackend.frames.resample import Filter, ImageGeometry, Span, record_resample
from glbackend.runtime.device_errors import NO_CHECKS
from glbackend.runtime.external import TextureMirror
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.views import begin_write, commit_write, resolve_view

Fit = Literal["stretch", "letterbox", "crop"]
Channels = Literal["rgb", "bgr", "rgba", "bgra", "gray"]
Layout = Literal["nchw", "nhwc"]

_AXES = {"nchw": (3, 2, 1), "nhwc": (2, 1, 3)}  # the column, row and channel axes
_FRAME_CHANNELS = {1: "gray", 2: "rg", 3: "rgb", 4: "rgba"}
_MAX_ZOOM = 1000


class Placement(NamedTuple):
    """The rectangle that the whole frame occupies in the model's input, in that image's pixels.

    Attributes:
        left: The first column. It is negative if the frame is cropped horizontally.
        top: The first row. It is negative if the frame is cropped vertically.
        width: The width of the resized frame.
        height: The height of the resized frame.
    """

    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True)
class FrameTransform:
    """Converts frames of [height, width, channels] to a model's input, and its output back to frames.

    Colours range from 0 to 1 in float16 and float32, and over the whole range of uint8 and uint16. The model receives
    (colour − mean) / std.

    Args:
        size: The height and width of the model's input. None keeps the frame's.
        fit: "stretch" ignores the aspect ratio, "letterbox" pads the frame, and "crop" keeps its centre.
        zoom: A factor by which the fitted frame is enlarged about its centre.
        filter: "antialias" is a bilinear filter that widens for downscaling; "linear" reads four pixels, and
            "nearest" one.
        flip: Whether the frame's first row is its bottom row, as in an image that OpenGL renders.
        mirror: Whether to reverse the frame horizontally.
        channels: The model's channels: "rgb", "bgr", "rgba", "bgra" or "gray". A missing alpha is opaque.
        mean: One mean, or one for each of the model's channels.
        std: One standard deviation, or one for each of the model's channels.
        fill: The colour of a letterbox's padding, in the model's channels.
        layout: The model's layout: "nchw" or "nhwc".
        dtype: The dtype of the model's input: uint8, uint16, float16 or float32.

    Raises:
        InvalidArgumentError: An argument is invalid.
    """

    size: tuple[int, int] | None = None
    fit: Fit = "stretch"
    zoom: float = 1.0
    filter: Filter = "antialias"
    flip: bool = False
    mirror: bool = False
    channels: Channels = "rgb"
    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    fill: float | Sequence[float] = 0.0
    layout: Layout = "nchw"
    dtype: DTypeLike = FLOAT32

    def __post_init__(self) -> None:
        for name, choices in (("fit", Fit), ("filter", Filter), ("channels", Channels), ("layout", Layout)):
            check_choice(name, getattr(self, name), choices)
        fields = vars(self)  # normalised, so that equal transforms share their plans
        fields["dtype"] = _validate_image_dtype("dtype", validate_dtype(self.dtype))
        fields["size"] = None if self.size is None else _validate_size("size", self.size)
        for name in ("mean", "std", "fill"):
            fields[name] = _expand_per_channel(name, fields[name], self._channel_count)
        if 0 in fields["std"]:
            raise InvalidArgumentError(f"std must be nonzero in every channel, not {self.std}")
        if not (isinstance(self.zoom, int | float) and 0 < self.zoom < _MAX_ZOOM):
            raise InvalidArgumentError(f"zoom must be a positive number below {_MAX_ZOOM}, not {self.zoom!r}")

    def placement(self, frame_size: tuple[int, int]) -> Placement:
        """Locate a frame in the model's input, to map boxes and points back to the upright frame.

        Args:
            frame_size: The frame's height and width.

        Returns:
            The rectangle that the whole frame occupies.

        Raises:
            InvalidArgumentError: `frame_size` is not two positive integers.
        """
        height, width = _validate_size("frame_size", frame_size)
        rows, columns = self.size or (height, width)
        scales = Fraction(rows, height), Fraction(columns, width)
        if self.fit != "stretch":
            scale = min(scales) if self.fit == "letterbox" else max(scales)
            scales = scale, scale
        zoom = Fraction(str(float(self.zoom)))  # the decimal as written: the float 0.7 is below 7/10
        height, width = (
            max(1, round_half_up(n * scale * zoom)) for n, scale in zip((height, width), scales, strict=True)
        )
        return Placement(int((columns - width) / 2), int((rows - height) / 2), width, height)

    def preprocess(self, frame: Tensor, out: Tensor | None = None) -> Tensor:
        """Convert frames to a batch for the model.

        Args:
            frame: One frame, [height, width] or [height, width, channels], or a batch, [batch, height, width,
                channels]. It has 1 to 4 channels, and is uint8, uint16, float16 or float32.
            out: The tensor to write. The default is a new one.

        Returns:
            The batch, with this transform's `layout` and `dtype`.

        Raises:
            InvalidArgumentError: `frame` or `out` has an invalid shape or dtype, or they share memory.
        """
        batch_size, height, width, _ = _get_batch_shape("frame", frame)
        rows, columns = self.size or (height, width)
        shape = (self._channel_count, rows, columns) if self.layout == "nchw" else (rows, columns, self._channel_count)
        spec = TensorSpec((batch_size, *shape), np.dtype(self.dtype))
        out = frame.backend.allocate(spec) if out is None else out
        frame.backend.check_ownership([out])
        if out.spec.to_contiguous() != spec:
            raise InvalidArgumentError(f"out must have the shape and dtype of {spec}, not {out.spec}")
        written = begin_write(out)
        self._run_transform(resolve_view(frame), written, to_model=True)
        commit_write(out, written)
        return out

    def postprocess(self, y: Tensor, out: Tensor | tuple[int, int] | None = None) -> Tensor:
        """Invert `preprocess` on a model's output. Pixels that were cropped get the colour `fill`.

        Args:
            y: A batch with this transform's `layout` and `channels`. Its resolution may differ from `size`.
            out: The frame or frames to write, or the height and width of new uint8 frames. The default is new frames
                with the resolution of `y`.

        Returns:
            The frames. New ones are [batch, height, width, channels].

        Raises:
            InvalidArgumentError: `y` or `out` has an invalid shape or dtype, or they share memory.
        """
        _check_tensor("y", y)
        column_axis, row_axis, channel_axis = _AXES[self.layout]
        if y.ndim != 4 or y.shape[channel_axis] != self._channel_count or not y.shape[row_axis] * y.shape[column_axis]:
            raise InvalidArgumentError(f"y must be {self.channels} images in {self.layout.upper()}, not {y.spec}")
        if not isinstance(out, Tensor):
            size = (y.shape[row_axis], y.shape[column_axis]) if out is None else _validate_size("out", out)
            out = y.backend.empty((y.shape[0], *size, self._channel_count), np.uint8)
        y.backend.check_ownership([out])
        if _get_batch_shape("out", out)[0] != y.shape[0]:
            raise InvalidArgumentError(f"out must have the batch size of y, {y.shape[0]}, but is {out.spec}")
        written = begin_write(out)
        self._run_transform(written, resolve_view(y), to_model=False)
        commit_write(out, written)
        return out

    @property
    def _channel_count(self) -> int:
        return 1 if self.channels == "gray" else len(self.channels)

    def _run_transform(self, frame: Tensor, model: Tensor, to_model: bool) -> None:
        if frame.allocation is model.allocation:
            raise InvalidArgumentError(
                "out must not share memory with the input: a frame cannot be transformed in place"
            )
        (model if to_model else frame).allocation.error_checks = NO_CHECKS  # every element is overwritten
        shape = _get_batch_shape("frame", frame)
        defines: tuple[tuple[str, object], ...] = ()
        mirror = frame.allocation.external
        if isinstance(mirror, TextureMirror) and mirror.supports_direct_access(shape, frame.dtype, writes=not to_model):
            frame, defines = mirror.direct, mirror.defines

        def record_transform(recorder: Recorder, tensors: list[Tensor]) -> list[Tensor]:
            frame_argument, batch = tensors
            frames = frame_argument.view_with_shape(*shape) if frame_argument.packing == 1 else frame_argument
            if frames.shape != shape:  # packed, so it has no view of another rank
                frames = (
                    recorder.reshape(frame_argument, *shape)
                    if to_model
                    else recorder.scratch(shape, frame_argument.dtype)
                )
            geometries = self._compute_geometries(shape, batch.shape)
            colors = self._compute_color_transform(shape[3], frames.dtype, batch.dtype, to_model)
            if to_model:
                record_resample(recorder, (frames, batch), geometries, colors, self.filter, defines)
            else:
                record_resample(recorder, (batch, frames), (geometries[1], geometries[0]), colors, self.filter, defines)
                if frames.allocation is not frame_argument.allocation:
                    recorder.copy(frames.view_with_shape(*frame_argument.shape), frame_argument)
            return []

        model.backend.call((self, to_model, defines), record_transform, [frame, model])

    def _compute_geometries(self, frame_shape: Shape, model_shape: Shape) -> tuple[ImageGeometry, ImageGeometry]:
        _, height, width, _ = frame_shape
        placement, axes = self.placement((height, width)), _AXES[self.layout]
        rows, columns = self.size or (height, width)
        column_scale, row_scale = model_shape[axes[0]] / columns, model_shape[axes[1]] / rows
        model_spans = (
            Span(placement.left * column_scale, placement.width * column_scale, model_shape[axes[0]]),
            Span(placement.top * row_scale, placement.height * row_scale, model_shape[axes[1]]),
        )
        frame_spans = Span(0, width, width, self.mirror), Span(0, height, height, self.flip)
        return ImageGeometry(_AXES["nhwc"], frame_spans), ImageGeometry(axes, model_spans)

    def _compute_color_transform(
        self, frame_channel_count: int, frame_dtype: DType, model_dtype: DType, to_model: bool
    ) -> ColorTransform:
        """Return the affine map between the frame's and the model's stored values, through RGBA."""
        mean, std, fill = (np.resize(np.array(values, np.float64), 4) for values in (self.mean, self.std, self.fill))
        frame_channels = _FRAME_CHANNELS[frame_channel_count]
        frame_scale, model_scale = get_white_level(frame_dtype), get_white_level(model_dtype) / std
        if to_model:
            matrix, offset = compute_channel_conversion(frame_channels, self.channels)
            return ColorTransform(
                model_scale[:, None] * matrix / frame_scale, model_scale * (offset - mean), model_scale * (fill - mean)
            )
        matrix, offset = compute_channel_conversion(self.channels, frame_channels)
        return ColorTransform(
            frame_scale * matrix / model_scale, *(frame_scale * (matrix @ x + offset) for x in (mean, fill))
        )


def _check_tensor(name: str, tensor: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise InvalidArgumentError(
            f"{name} must be a Tensor from backend.tensor() or wrap(), not {type(tensor).__name__}"
        )
    _validate_image_dtype(f"the dtype of {name}", tensor.dtype)


def _get_batch_shape(name: str, frame: Tensor) -> tuple[int, int, int, int]:
    """Validate the parameter `name`, and return its shape as [batch, height, width, channels]."""
    _check_tensor(name, frame)
    shape: Any = {2: (1, *frame.shape, 1), 3: (1, *frame.shape)}.get(frame.ndim, frame.shape)
    if len(shape) != 4 or shape[3] not in _FRAME_CHANNELS or not shape[1] * shape[2]:
        raise InvalidArgumentError(
            f"{name} must be [height, width, 1 to 4 channels], or a batch of them, not {frame.spec}"
        )
    batch_size, height, width, channel_count = shape
    return batch_size, height, width, channel_count


def _validate_image_dtype(name: str, dtype: DType) -> DType:
    if dtype.char not in "BHef":
        raise InvalidArgumentError(f"{name} must be uint8, uint16, float16 or float32, not {dtype}")
    return dtype


def _validate_size(name: str, size: Any) -> tuple[int, int]:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        height = width = 0
    if min(height, width) < 1:
        raise InvalidArgumentError(f"{name} must be a positive height and width, not {size!r}")
    return height, width


def _expand_per_channel(name: str, values: Any, channel_count: int) -> tuple[float, ...]:
    try:
        return tuple(np.broadcast_to(np.asarray(values, np.float64).ravel(), channel_count).tolist())
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"{name} must be one number or {channel_count}, not {values!r}") from None
