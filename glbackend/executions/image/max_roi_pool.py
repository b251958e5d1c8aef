"""Max pooling over regions of interest."""

from collections.abc import Sequence

from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.executions.image.roi_pool import RoiPoolExecution


class GLMaxRoiPool(RoiPoolExecution):
    """MaxRoiPool of [x, rois]. Each RoI is (batch index, x1, y1, x2, y2)."""

    input_count = 2

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        x, rois = inputs
        return [self._infer_output_spec(x, rois, 5)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x, rois), (y,) = inputs, outputs
        self._record_pooling("image/max_roi_pool.comp", x, {"rois": rois}, y, x.shape[2:], "max")
