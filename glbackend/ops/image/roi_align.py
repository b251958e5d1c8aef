"""RoiAlign."""

from glbackend.core.tensor import Tensor
from glbackend.executions.image.roi_align import GLRoiAlign
from glbackend.ops.attributes import restrict_attributes
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder


def lower_roi_align(
    recorder: Recorder,
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Tensor:
    execution = GLRoiAlign(
        recorder.backend,
        (output_height, output_width),
        spatial_scale,
        sampling_ratio=sampling_ratio,
        use_max=mode == "max",
        half_pixel=opset >= 16 and coordinate_transformation_mode == "half_pixel",
    )
    return recorder.apply(execution, x, rois, batch_indices)


register_op(
    OpDef(
        "RoiAlign",
        lower=lower_roi_align,
        check_support=restrict_attributes(
            mode=("avg", "max"), coordinate_transformation_mode=("half_pixel", "output_half_pixel")
        ),
        dtype=input_dtype(),
        rank=4,
        properties=OpProperty.ANY_LAYOUT,
    )
)
