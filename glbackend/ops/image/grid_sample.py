"""GridSample."""

from typing import get_args

from glbackend.core.tensor import Tensor
from glbackend.executions.image.grid_sample import GLGridSample, PaddingMode
from glbackend.executions.image.resize_taps import InterpolationMode
from glbackend.ops.attributes import restrict_attributes
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

# By ONNX's names, which start with "bi" before opset 20.
_MODES: dict[str, InterpolationMode] = {
    "nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic", "bicubic": "cubic",
}  # fmt: skip


def lower_grid_sample(
    recorder: Recorder,
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: PaddingMode = "zeros",
) -> Tensor:
    execution = GLGridSample(
        recorder.backend,
        mode=_MODES[mode],
        padding_mode=padding_mode,
        align_corners=bool(align_corners),
        channels_last=True,
    )
    return recorder.apply(execution, x, grid)


register_op(
    OpDef(
        "GridSample",
        lower=lower_grid_sample,
        check_support=restrict_attributes(mode=_MODES, padding_mode=get_args(PaddingMode)),
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT,
    )
)
