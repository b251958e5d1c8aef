"""Pooling over regions of interest, from bilinear samples."""

from collections.abc import Sequence

from glbackend.core.spec import Shape, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.image.roi_pool import RoiPoolExecution
from glbackend.runtime.runtime import Runtime

# Adaptive samples are about a pixel apart, so at most size + _SAMPLE_MARGIN of them fall on or near an axis.
_SAMPLE_MARGIN = 8


class GLRoiAlign(RoiPoolExecution):
    """RoiAlign of [x, rois, batch_indices]. A `sampling_ratio` of 0 adapts the sample count to the bin's size."""

    input_count = 3

    def __init__(
        self,
        backend: Runtime,
        output_size: Shape,
        spatial_scale: float,
        *,
        sampling_ratio: int,
        use_max: bool,
        half_pixel: bool,
    ) -> None:
        super().__init__(backend, output_size, spatial_scale)
        self._sampling_ratio, self._use_max, self._half_pixel = sampling_ratio, use_max, half_pixel

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        x, rois, batch_indices = inputs
        y = self._infer_output_spec(x, rois, 4)
        if batch_indices.shape != rois.shape[:1] or batch_indices.dtype.kind != "i":
            raise InvalidArgumentError(f"batch_indices must be {rois.shape[0]} integers, got {batch_indices}")
        return [y]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x, rois, batch_indices), (y,), sampling_ratio = inputs, outputs, self._sampling_ratio
        self._record_pooling(
            "image/roi_align.comp",
            x,
            {"rois": rois, "batch_indices": batch_indices},
            y,
            max_bin_size=tuple(sampling_ratio if sampling_ratio > 0 else size + _SAMPLE_MARGIN for size in x.shape[2:]),
            reduction="max" if self._use_max else "sum",
            defines={"MAX": self._use_max, "HALF_PIXEL": self._half_pixel, "SAMPLE_MARGIN": _SAMPLE_MARGIN},
            params={"sampling_ratio": sampling_ratio},
        )
