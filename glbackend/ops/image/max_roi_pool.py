"""MaxRoiPool."""

from collections.abc import Sequence

from glbackend.core.tensor import Tensor
from glbackend.executions.image.max_roi_pool import GLMaxRoiPool
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder


def lower_max_roi_pool(
    recorder: Recorder, x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    return recorder.apply(GLMaxRoiPool(recorder.backend, tuple(pooled_shape), spatial_scale), x, rois)


register_op(
    OpDef("MaxRoiPool", lower=lower_max_roi_pool, dtype=input_dtype(), rank=4, properties=OpProperty.ANY_LAYOUT)
)
