"""Resize and Upsample."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from glbackend.core.arguments import to_int_list
from glbackend.core.tensor import Tensor
from glbackend.executions.image.resize import AspectRatioPolicy, GLResize
from glbackend.executions.image.resize_taps import (
    ROUNDING_FUNCTIONS,
    CoordinateTransform,
    InterpolationMode,
    NearestMode,
)
from glbackend.ops.attributes import restrict_attributes
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

# By ONNX's names. Old opsets call "linear" "bilinear".
_UPSAMPLE_MODES: dict[str, InterpolationMode] = {
    "nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic",
}  # fmt: skip


def lower_resize(
    recorder: Recorder,
    x: Tensor,
    roi: ArrayLike | None = None,
    scales: ArrayLike | None = None,
    sizes: ArrayLike | None = None,
    *,
    antialias: int = 0,
    axes: ArrayLike | None = None,
    coordinate_transformation_mode: CoordinateTransform = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: AspectRatioPolicy = "stretch",
    mode: InterpolationMode = "nearest",
    nearest_mode: NearestMode = "round_prefer_floor",
    opset: int,
) -> Tensor:
    if opset < 11:
        return lower_upsample(recorder, x, roi, mode=mode)  # the second input was `scales`
    execution = GLResize(
        recorder.backend,
        sizes=None if sizes is None else to_int_list(sizes),
        scales=_to_float_list(scales),
        axes=None if axes is None else to_int_list(axes),
        mode=mode,
        coordinate_transformation_mode=coordinate_transformation_mode,
        nearest_mode=nearest_mode,
        antialias=bool(antialias),
        exclude_outside=bool(exclude_outside),
        cubic_coeff_a=cubic_coeff_a,
        keep_aspect_ratio_policy=keep_aspect_ratio_policy,
        roi=_to_float_list(roi),
        extrapolation_value=extrapolation_value,
    )
    return recorder.apply(execution, x)


def lower_upsample(recorder: Recorder, x: Tensor, scales: ArrayLike | None = None, *, mode: str = "nearest") -> Tensor:
    execution = GLResize(
        recorder.backend,
        scales=_to_float_list(scales),
        mode=_UPSAMPLE_MODES[mode],
        coordinate_transformation_mode="asymmetric",
        nearest_mode="simple",
    )
    return recorder.apply(execution, x)


def _to_float_list(values: ArrayLike | None) -> list[float]:
    return [] if values is None else list(map(float, np.ravel(values)))


register_op(
    OpDef(
        "Resize",
        lower=lower_resize,
        check_support=restrict_attributes(
            mode=get_args(InterpolationMode),
            coordinate_transformation_mode=get_args(CoordinateTransform),
            nearest_mode=ROUNDING_FUNCTIONS,
            keep_aspect_ratio_policy=get_args(AspectRatioPolicy),
        ),
        static_inputs=("roi", "scales", "sizes"),
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.PRESERVES_RANGE | OpProperty.PRESERVES_LAYOUT,
    )
)
register_op(
    OpDef(
        "Upsample",
        lower=lower_upsample,
        check_support=restrict_attributes(mode=_UPSAMPLE_MODES),
        static_inputs=("scales",),
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT | OpProperty.PRESERVES_RANGE,
    )
)
