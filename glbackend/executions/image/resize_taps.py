"""The input indices that each output index of a resized axis reads, and their weights.

They depend on shapes alone. The common cases are formulas in integers, which the shader evaluates. The others are
tables from the host, which round identically whatever the precision of a device's division, and are planned for each
size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glbackend.core.integer_math import maximum
from glbackend.core.spec import FLOAT16, FLOAT32, DType
from glbackend.core.symbolic.values import decide, force_value

FloatArray = NDArray[Any]
InterpolationMode = Literal["nearest", "linear", "cubic"]
NearestMode = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"]
CoordinateTransform = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
]  # fmt: skip

OUTSIDE = -1  # the index of an output that takes the extrapolation value
CROP = "tf_crop_and_resize"
_MAX_FLOAT32_SIZE = 2**22  # on a longer axis, float32 coordinates lose their fractional part
_TAP_COUNTS = {"nearest": 1, "linear": 2, "cubic": 4}
_TIE_TOLERANCE = 1e-6  # a coordinate this close to a half-integer counts as a tie


class ResizedAxis(NamedTuple):
    input_size: int
    output_size: int
    ratio: tuple[int, int]  # the scale's numerator and denominator
    roi_start: float = 0.0
    roi_end: float = 1.0

    @property
    def scale(self) -> float:
        return self.ratio[0] / self.ratio[1]


class TapFormula(NamedTuple):
    """The input coordinate of output i, plus 1, is (slope · i + offset) / divisor. A single tap rounds it down."""

    tap_count: int
    slope: int
    offset: int
    divisor: int
    cubic_coeff_a: float


class TapTable(NamedTuple):
    """Both arrays are [output size, tap count]."""

    indices: NDArray[np.int32]
    weights: FloatArray

    @property
    def tap_count(self) -> int:
        return int(self.indices.shape[1])


def _transform_half_pixel(indices: FloatArray, axis: ResizedAxis) -> FloatArray:
    coords: FloatArray = (indices + 0.5) / axis.scale - 0.5
    return coords


def _transform_half_pixel_symmetric(indices: FloatArray, axis: ResizedAxis) -> FloatArray:
    scale = indices.dtype.type(axis.scale)
    adjustment = indices.dtype.type(axis.output_size) / (scale * indices.dtype.type(axis.input_size))
    offset = axis.input_size / 2 * (1 - adjustment)
    coords: FloatArray = offset + (indices.astype(np.float64) + 0.5) / scale - 0.5
    return coords.astype(indices.dtype)


def _transform_crop(indices: FloatArray, axis: ResizedAxis) -> FloatArray:
    start, end, last_index = axis.roi_start, axis.roi_end, axis.input_size - 1
    if axis.output_size == 1:
        return indices + 0.5 * (start + end) * last_index
    coords: FloatArray = start * last_index + indices * (end - start) * last_index / (axis.output_size - 1)
    return coords


# From output indices to input coordinates.
_TRANSFORMS: dict[str, Callable[[FloatArray, ResizedAxis], FloatArray]] = {
    "half_pixel": _transform_half_pixel,
    "half_pixel_symmetric": _transform_half_pixel_symmetric,
    "pytorch_half_pixel": lambda i, axis: _transform_half_pixel(i, axis) if axis.output_size > 1 else i,
    "align_corners": lambda i, axis: i * (axis.input_size - 1) / max(1, axis.output_size - 1),
    "asymmetric": lambda i, axis: i / axis.scale,
    "tf_half_pixel_for_nn": lambda i, axis: (i + 0.5) / axis.scale,
    CROP: _transform_crop,
}
ROUNDING_FUNCTIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "round_prefer_floor": lambda coords: np.ceil(coords - 0.5 - _TIE_TOLERANCE),
    "round_prefer_ceil": lambda coords: np.floor(coords + 0.5 + _TIE_TOLERANCE),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class ResizeFilter:
    mode: InterpolationMode
    transform: CoordinateTransform
    nearest_mode: NearestMode
    antialias: bool
    exclude_outside: bool
    cubic_coeff_a: float

    def find_formula(self, axis: ResizedAxis, dtype: DType, is_symbolic: bool) -> TapFormula | None:
        """Return None unless the formula gives the taps of `compute_taps`, within the rounding of float32 weights.

        With `is_symbolic`, a nearest formula that may break a tie differently is compared with the table at each size.
        """
        (p, q), last_input, last_output = axis.ratio, axis.input_size - 1, axis.output_size - 1
        slope, offset, divisor = {
            "half_pixel": (2 * q, q - p, 2 * p), "asymmetric": (q, 0, p), "tf_half_pixel_for_nn": (2 * q, q, 2 * p),
            "align_corners": (last_input, 0, maximum(1, last_output)),
        }.get(self.transform.removeprefix("pytorch_"), (0, 0, 0))  # fmt: skip
        if not divisor or (self.transform == "pytorch_half_pixel" and not last_output):
            return None
        if self.mode == "nearest":
            if axis.output_size >= _MAX_FLOAT32_SIZE // 4:
                return None
            bias = {"ceil": 2 * divisor - 1, "round_prefer_floor": divisor - 1, "round_prefer_ceil": divisor}
            slope, offset, divisor = 2 * slope, 2 * offset + bias.get(self._get_rounding_mode(axis), 0), 2 * divisor
        elif self.exclude_outside or (self.antialias and p < q) or dtype not in (FLOAT16, FLOAT32):
            return None
        if slope * axis.output_size + offset + 2 * divisor >= 2**31:
            return None
        formula = TapFormula(_TAP_COUNTS[self.mode], slope, offset + divisor, divisor, float(self.cubic_coeff_a))
        # Only with an integer scale does float32 round no coordinate across a tie.
        if self.mode != "nearest" or (self.transform != "align_corners" and not p % q):
            return formula
        return formula if is_symbolic and decide(self._matches_nearest_taps, formula, axis) else None

    def _matches_nearest_taps(self, formula: TapFormula, axis: ResizedAxis) -> bool:
        indices = (formula.slope * np.arange(axis.output_size) + formula.offset) // formula.divisor - 1
        return np.array_equal(indices.clip(0, axis.input_size - 1), self.compute_taps(axis).indices[:, 0])

    def _get_rounding_mode(self, axis: ResizedAxis) -> str:
        if self.nearest_mode != "simple":
            return self.nearest_mode
        return "ceil" if axis.ratio[0] < axis.ratio[1] else "floor"

    def compute_taps(self, axis: ResizedAxis) -> TapTable:
        axis = force_value(axis)
        coords, is_outside = self._compute_coords(np.arange(axis.output_size), axis)
        coords = np.where(is_outside, 0, coords)
        if self.mode == "nearest":
            round_coords = ROUNDING_FUNCTIONS[self._get_rounding_mode(axis)]
            indices, weights = round_coords(coords), np.ones(coords.shape)
        else:
            indices, weights = self._compute_weights(coords, axis)
        return TapTable(np.where(is_outside, OUTSIDE, indices.clip(0, axis.input_size - 1)).astype(np.int32), weights)

    def has_outside_taps(self, axis: ResizedAxis) -> bool:
        """Whether any output takes the extrapolation value. Coordinates are monotonic, so the ends decide."""
        return self.transform == CROP and bool(
            self._compute_coords(np.array([0, axis.output_size - 1]), force_value(axis))[1].any()
        )

    def _compute_coords(self, output_indices: NDArray[Any], axis: ResizedAxis) -> tuple[FloatArray, NDArray[np.bool_]]:
        """Return a column of input coordinates, and which of them are extrapolated."""
        # Sizes such as 14 → 46 put coordinates exactly between two inputs. float32 breaks those ties as PyTorch and
        # ONNX Runtime do, which is what models were trained and tested with.
        use_float32 = self.mode == "nearest" and max(axis.input_size, axis.output_size) < _MAX_FLOAT32_SIZE
        indices = output_indices.astype(np.float32 if use_float32 else np.float64)
        coords = _TRANSFORMS[self.transform](indices, axis).astype(np.float64)[:, None]
        return coords, ~((coords >= 0) & (coords <= axis.input_size - 1)) & (self.transform == CROP)

    def _compute_weights(self, coords: FloatArray, axis: ResizedAxis) -> tuple[FloatArray, FloatArray]:
        """Return the unclamped indices of the taps, and their normalised weights."""
        filter_scale = min(axis.scale, 1.0) if self.antialias else 1.0
        radius = math.ceil((2 if self.mode == "cubic" else 1) / filter_scale)
        indices = np.floor(coords) + np.arange(1 - radius, radius + 1)
        d, a = np.abs(indices - coords) * filter_scale, self.cubic_coeff_a
        if self.mode == "cubic":
            weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, (d < 2) * a * (((d - 5) * d + 8) * d - 4))
        else:
            weights = np.maximum(0, 1 - d)
        if self.exclude_outside:
            weights = weights * ((indices >= 0) & (indices < axis.input_size))
        weight_sums = weights.sum(1, keepdims=True)
        return indices, weights / np.where(weight_sums == 0, 1, weight_sums)
