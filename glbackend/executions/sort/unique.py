"""Sorts the slices of a tensor, so that equal slices are adjacent."""

from collections.abc import Sequence

from glbackend.core.spec import BOOL, INT64, TensorSpec
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.scan.scan import collapse_shape
from glbackend.executions.sort.sort import generate_comparison, record_sort
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime


class GLSortSlices(Execution):
    """The indices of the slices along `axis` in stable lexicographic order.

    With `mark_segments`, a second output is true where a slice differs from its predecessor in that order.
    """

    input_count = 1

    def __init__(self, backend: Runtime, axis: int, *, mark_segments: bool) -> None:
        super().__init__(backend)
        self.axis, self.mark_segments = axis, mark_segments

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        _, slice_count, _ = collapse_shape(inputs[0].shape, self.axis)
        return [TensorSpec((slice_count,), dtype) for dtype in ([INT64, BOOL] if self.mark_segments else [INT64])]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), order = inputs, outputs[0]
        outer_size, slice_count, inner_size = collapse_shape(x.shape, self.axis)
        key_length = outer_size * inner_size
        slices = StridedView.from_tensor(x.view_with_shape(outer_size, slice_count, inner_size)).permute_axes((1, 0, 2))
        keys = self.convert(slices).view_with_shape(1, slice_count, 1, key_length)
        record_sort(self, keys, order.view_with_shape(1, slice_count, 1))
        if self.mark_segments:
            code = generate_comparison(keys.dtype, self.backend.device)
            self.dispatch(
                "sort/unique.comp",
                reads={"x": keys, "order": order},
                writes={"is_segment_start": outputs[1]},
                params={**code.params, "key_length": key_length},
                snippets={"expressions": code.text},
                threads=slice_count,
            )
