"""Resizing tensors by interpolation."""

import math
import numbers
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from glbackend.core.arguments import freeze_sequence, normalize_axes
from glbackend.core.integer_math import round_half_up
from glbackend.core.spec import Shape, TensorSpec
from glbackend.core.symbolic.values import INTEGER_TYPES, SymbolicInt, apply_function, find_table, force_value
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError, check_choice
from glbackend.executions.image.output_layout import write_in_layout
from glbackend.executions.image.resize_passes import record_resize_passes
from glbackend.executions.image.resize_taps import (
    CROP,
    CoordinateTransform,
    InterpolationMode,
    NearestMode,
    ResizedAxis,
    ResizeFilter,
)
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime

AspectRatioPolicy = Literal["stretch", "not_larger", "not_smaller"]
_MAX_SCALE_DENOMINATOR = 1024


class GLResize(Execution):
    """ONNX's Resize of one input, along any axes. The options have ONNX's names and defaults.

    The output has the input's dtype; integers are rounded to the nearest value and saturated. It also has the input's
    storage and packing, unless the packed axis is resized or values are extrapolated: then it is a contiguous buffer.

    Args:
        backend: The backend that owns the tensors.
        sizes: The output size of each of `axes`. Give either this or `scales`.
        scales: The factor for each of `axes`. Output sizes are rounded down.
        axes: The axes to resize; by default, all.
        mode: "nearest", "linear" or "cubic".
        coordinate_transformation_mode: How output indices map to input coordinates: "half_pixel",
            "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn" or
            "tf_crop_and_resize".
        nearest_mode: How mode "nearest" rounds: "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", or
            "simple", which rounds down when enlarging and up when shrinking, as ONNX did before opset 11.
        antialias: Whether the filter is widened when shrinking.
        exclude_outside: Whether taps outside the input are dropped, and the other weights renormalised.
        cubic_coeff_a: The coefficient of the cubic filter.
        keep_aspect_ratio_policy: "stretch" uses `sizes` exactly. "not_larger" and "not_smaller" scale all `axes` by
            one factor, with `sizes` as the bound.
        roi: For "tf_crop_and_resize", the normalised starts of `axes`, followed by their ends.
        extrapolation_value: For "tf_crop_and_resize", the value of outputs that lie outside the input.

    Raises:
        InvalidArgumentError: If an option is invalid or, once the input is given, does not fit its shape.
        UnsupportedError: If the input is bool or a 64-bit integer, and `mode` is not "nearest".
    """

    input_count = 1
    any_layout = True

    def __init__(
        self,
        backend: Runtime,
        *,
        sizes: Sequence[int] | None = None,
        scales: Sequence[float] | None = None,
        axes: Sequence[int] | None = None,
        mode: InterpolationMode = "nearest",
        coordinate_transformation_mode: CoordinateTransform = "half_pixel",
        nearest_mode: NearestMode = "round_prefer_floor",
        antialias: bool = False,
        exclude_outside: bool = False,
        cubic_coeff_a: float = -0.75,
        keep_aspect_ratio_policy: AspectRatioPolicy = "stretch",
        roi: Sequence[float] | None = None,
        extrapolation_value: float = 0.0,
    ) -> None:
        super().__init__(backend)
        check_choice("mode", mode, InterpolationMode)
        check_choice("coordinate_transformation_mode", coordinate_transformation_mode, CoordinateTransform)
        check_choice("nearest_mode", nearest_mode, NearestMode)
        check_choice("keep_aspect_ratio_policy", keep_aspect_ratio_policy, AspectRatioPolicy)
        for name, value in (("cubic_coeff_a", cubic_coeff_a), ("extrapolation_value", extrapolation_value)):
            if not isinstance(value, numbers.Real):
                raise InvalidArgumentError(f"{name} must be a number, got {value!r}")
        self._sizes: list[int] = _validate_numbers("sizes", sizes, int)
        self._scales: list[float] = _validate_numbers("scales", scales, float)
        self._axes: list[int] | None = None if axes is None else _validate_numbers("axes", axes, int)
        self._roi: list[float] = _validate_numbers("roi", roi, float) if coordinate_transformation_mode == CROP else []
        if any(size < 0 for size in self._sizes):
            raise InvalidArgumentError(f"sizes must not be negative, got {self._sizes}")
        if not all(0 < scale < math.inf for scale in self._scales):
            raise InvalidArgumentError(f"scales must be positive and finite, got {self._scales}")
        self._policy, self._extrapolation_value = keep_aspect_ratio_policy, float(extrapolation_value)
        self._filter = ResizeFilter(
            mode, coordinate_transformation_mode, nearest_mode, bool(antialias), bool(exclude_outside), cubic_coeff_a
        )

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        return [self._infer_output_spec(x, self._resolve_axes(x.shape))]

    def get_output_views(self, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        return None if self._resolve_axes(inputs[0].shape) else list(inputs)

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        if y.size == 0:
            return
        axes = self._resolve_axes(x.shape)
        if not axes:
            self.copy(x, y)
            return
        is_symbolic = find_table(tuple(axes.values())) is not None
        taps: dict[int, Any] = {
            index: self._filter.find_formula(axis, x.dtype, is_symbolic) for index, axis in axes.items()
        }
        if not all(taps.values()):
            taps = {index: self._filter.compute_taps(axis) for index, axis in axes.items()}
        spec = self._infer_output_spec(x.spec, axes)
        x = self.convert(x, spec._replace(shape=x.shape))
        with write_in_layout(self, y, spec) as target:
            record_resize_passes(self, x, taps, self._extrapolation_value, target)

    def _infer_output_spec(self, x: TensorSpec, axes: dict[int, ResizedAxis]) -> TensorSpec:
        shape = tuple(axes[index].output_size if index in axes else size for index, size in enumerate(x.shape))
        y = TensorSpec(shape, x.dtype)
        if y.size == 0:
            return y
        if x.size == 0:
            raise InvalidArgumentError(f"cannot resize the empty shape {list(x.shape)} to {list(shape)}")
        # Extrapolation would write to padding lanes too.
        needs_contiguous = x.packed_axis in axes or any(map(self._filter.has_outside_taps, axes.values()))
        return y if needs_contiguous else x._replace(shape=shape)

    def _resolve_axes(self, shape: Shape) -> dict[int, ResizedAxis]:
        """Return the axes that change, by their indices."""
        indices = range(len(shape)) if self._axes is None else normalize_axes(self._axes, len(shape))
        count, input_sizes = len(indices), [shape[index] for index in indices]
        if sorted([len(self._scales), len(self._sizes)]) != [0, count]:
            raise InvalidArgumentError(
                f"either scales or sizes must list {count} axes, got scales {self._scales} and sizes {self._sizes}"
            )
        if self._roi and len(self._roi) != 2 * count:
            raise InvalidArgumentError(f"roi must hold a start and an end for each of {count} axes, got {self._roi}")
        if self._scales:
            output_sizes = list(map(_scale_size, input_sizes, self._scales))
            ratios = list(map(_simplify_scale if self.has_dynamic_shapes else float.as_integer_ratio, self._scales))
        else:
            output_sizes, ratios = _apply_aspect_ratio_policy(input_sizes, self._sizes, self._policy)
        roi = self._roi or [0.0] * count + [1.0] * count
        axes = map(ResizedAxis, input_sizes, output_sizes, ratios, roi[:count], roi[count:])
        return {
            index: axis
            for index, axis in zip(indices, axes, strict=True)
            if axis.ratio[0] != axis.ratio[1] or axis != ResizedAxis(axis.input_size, axis.input_size, axis.ratio)
        }


def _validate_numbers(name: str, values: object, number_type: type[int | float]) -> list[Any]:
    """Return `values` as a list of `number_type`, which is empty for None."""
    items = () if values is None else freeze_sequence(values)
    expected_type, description = (INTEGER_TYPES, "integers") if number_type is int else (numbers.Real, "numbers")
    if not isinstance(items, tuple) or not all(isinstance(item, expected_type) for item in items):
        raise InvalidArgumentError(f"{name} must be a sequence of {description}, got {values!r}")
    return [item if isinstance(item, SymbolicInt) else number_type(item) for item in items]


def _simplify_scale(scale: float) -> tuple[int, int]:
    """Return a ratio of small integers that rounds to `scale` if there is one, such as 1 / 300, or else the exact one.

    The exact ratio of such a scale overflows a `TapFormula`. Coordinates differ by less than their float32 rounding.
    """
    ratio = Fraction(scale).limit_denominator(_MAX_SCALE_DENOMINATOR)
    is_equivalent = scale < _MAX_SCALE_DENOMINATOR and scale in (float(ratio), float(np.float32(ratio)))
    return (ratio if is_equivalent else scale).as_integer_ratio()


def _scale_size(size: int, scale: float) -> int:
    """Scales are float32, where 10 × 0.7 is 7, though the exact product is just under it."""
    if scale.is_integer() and size * int(scale) < 2**23:
        return size * int(scale)
    size_after: int = apply_function(_round_scaled_size, size, scale, minimum=0)
    return size_after


def _round_scaled_size(size: int, scale: float) -> int:
    exact = size * scale
    return int(np.float32(exact)) if exact < 2**23 else int(min(exact, 2**63))  # it may have overflowed to infinity


def _apply_aspect_ratio_policy(
    input_sizes: list[int], sizes: list[int], policy: AspectRatioPolicy
) -> tuple[list[int], list[tuple[int, int]]]:
    """Return the output sizes, and the numerator and denominator of each scale."""
    ratios = [(new, old) if old else (1, 1) for old, new in zip(input_sizes, sizes, strict=True)]
    if policy == "stretch" or not ratios:
        return sizes, ratios
    ratio = (min if policy == "not_larger" else max)(Fraction(*force_value(ratio)) for ratio in ratios)
    return [round_half_up(ratio * int(size)) for size in input_sizes], [ratio.as_integer_ratio()] * len(ratios)
