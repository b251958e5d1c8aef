"""What the kernels that pool over regions of interest (RoIs) share: see glsl/image/roi_main.glsl."""

from collections.abc import Mapping

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import Shape, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.image.compute_dtype import check_same_float_dtype, get_compute_dtype, make_dtype_defines
from glbackend.executions.image.output_layout import write_in_layout
from glbackend.executions.loop_limit import check_loop_limit
from glbackend.executions.reduce.kernel import Reduction, record_reduction
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param


class RoiPoolExecution(Execution):
    """Pools each RoI of x to `output_size` bins. The output is channels-last."""

    any_layout = True

    def __init__(self, backend: Runtime, output_size: Shape, spatial_scale: float) -> None:
        super().__init__(backend)
        if len(output_size) != 2 or min(output_size) < 1:
            raise InvalidArgumentError(f"the output size must be a positive height and width, got {list(output_size)}")
        self._output_size, self._spatial_scale = output_size, float(spatial_scale)

    def _infer_output_spec(self, x: TensorSpec, rois: TensorSpec, roi_length: int) -> TensorSpec:
        if len(x.shape) != 4 or 0 in x.shape[2:] or rois.shape[1:] != (roi_length,):
            raise InvalidArgumentError(
                f"expected X [N,C,H,W] and rois [R,{roi_length}], got {list(x.shape)} and {list(rois.shape)}"
            )
        check_same_float_dtype(X=x, rois=rois)
        return TensorSpec((rois.shape[0], x.shape[1], *self._output_size), x.dtype).to_channels_last()

    def _record_pooling(
        self,
        shader: str,
        x: Tensor,
        roi_inputs: Mapping[str, Tensor],
        y: Tensor,
        max_bin_size: Shape,
        reduction: str,
        defines: Mapping[str, object] = {},
        params: Mapping[str, Param] = {},
    ) -> None:
        """`max_bin_size` bounds the rows and columns that an invocation loops over.

        Where that exceeds the driver's loop limit, the rows are split into bands, which `reduction` combines.
        """
        device, compute_dtype = self.backend.device, get_compute_dtype(x.dtype)
        row_count, column_count = max_bin_size
        check_loop_limit(device, column_count, 2, "columns in a bin")
        band_rows = min(row_count, (device.loop_limit - 64) // (column_count + 2)) if device.loop_limit else row_count
        band_count = ceil_div(row_count, band_rows)
        reads = {"x": self.convert(x, x.spec.to_channels_last())}
        reads |= {name: self.convert(tensor) for name, tensor in roi_inputs.items()}
        with write_in_layout(self, y, TensorSpec(y.shape, y.dtype).to_channels_last()) as target:
            bands = target if band_count == 1 else self.scratch((band_count, *target.spec.stored_shape), compute_dtype)
            self.dispatch(
                shader,
                reads=reads,
                writes={"y": bands},
                defines={**defines, **make_dtype_defines(compute_dtype, x.dtype)},
                params={
                    "spatial_scale": self._spatial_scale, **params, "channel_vec4s": Divisor(target.packing // 4),
                    "input_size": x.shape[:1:-1], "bins": [Divisor(size) for size in y.shape[:1:-1]],
                    "roi_count": Divisor(y.shape[0]), "image_count": x.shape[0], "band_rows": band_rows,
                },
                threads=bands.spec.quads,
            )  # fmt: skip
            if bands is not target:
                record_reduction(self, Reduction(reduction, dtype=compute_dtype), bands, [0], target.view_as_stored())
