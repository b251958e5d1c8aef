"""Concatenating tensors along an axis."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from glbackend.core.arguments import validate_integer
from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import Shape, TensorSpec, normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.strided.copy import view_as_unsigned
from glbackend.executions.strided.layout import is_channels_last
from glbackend.executions.strided.map import dispatch_vec4s
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor

_MAX_DISPATCH_INPUTS = 6  # with the output, within the 8 buffers and 8 images that every driver allows


class _Matrix(NamedTuple):
    """A tensor as rows of `width` elements that start `pitch` elements apart."""

    tensor: Tensor
    width: int
    pitch: int


class GLConcat(Execution):
    """`numpy.concatenate`, bit for bit, of any number of inputs in any storage and packing.

    The output is channels-last if at least half of the input elements are, and otherwise contiguous. If only one input
    has elements, `outputs_for` returns that input itself.

    Args:
        backend: The backend that owns the tensors.
        axis: The axis along which the inputs are concatenated.

    Raises:
        InvalidArgumentError: If `axis` is invalid, or if the inputs differ in dtype or in size along another axis.
    """

    any_layout = True

    def __init__(self, backend: Runtime, axis: int = 0) -> None:
        super().__init__(backend)
        self.axis = validate_integer("axis", axis)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        spec = TensorSpec(infer_concat_shape(inputs, self.axis)[1], inputs[0].dtype)
        channels_last_size = sum([x.size for x in inputs if is_channels_last(x)])
        return [spec.to_channels_last() if 2 * channels_last_size >= max(1, spec.size) else spec]

    def get_output_views(self, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        nonempty = [x for x in inputs if x.size]
        if len(nonempty) != 1:
            return None
        infer_concat_shape(inputs, self.axis)  # validates the empty inputs
        return nonempty

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (y,) = outputs
        if not y.size:
            return
        axis, channels_last = normalize_axis(self.axis, y.ndim), is_channels_last(y.spec)
        result = y if channels_last or y.spec.is_contiguous else self.scratch(y.spec.to_contiguous())
        converted = [self.convert(x, x.spec.to_channels_last() if channels_last else None) for x in inputs if x.size]
        self._record_concat([_view_as_matrix(x, axis) for x in converted], _view_as_matrix(result, axis))
        if result is not y:
            self.copy(result, y)

    def _record_concat(self, inputs: list[_Matrix], y: _Matrix) -> None:
        row_count = y.tensor.spec.stored_size // y.pitch
        is_aligned = all(x.width % 4 == 0 for x in inputs[:-1])
        is_aligned &= row_count == 1 or all(matrix.pitch % 4 == 0 for matrix in (*inputs, y))
        batches = list(itertools.batched(inputs, _MAX_DISPATCH_INPUTS))
        if len(batches) > 1 and not is_aligned:
            # Two dispatches cannot write the same vec4, so each batch is concatenated separately first.
            self._record_concat([self._concat_batch(batch, row_count) for batch in batches], y)
            return
        first_column = 0
        for batch in batches:
            starts = list(itertools.accumulate((x.width for x in batch), initial=0))
            row_vec4_count = ceil_div(starts[-1], 4)
            dispatch_vec4s(
                self,
                "strided/concat.comp",
                row_count * row_vec4_count if is_aligned else y.tensor.spec.quads,
                reads={f"x{i}": x.tensor for i, x in enumerate(batch)},
                writes={"y": y.tensor},
                defines={"ALIGNED": is_aligned},
                params={
                    "starts": starts,
                    "pitches": [x.pitch for x in batch],
                    "row_count": row_count,
                    "row_length": Divisor(row_vec4_count if is_aligned else y.pitch),
                    "y_pitch": y.pitch,
                    "first_column": first_column,
                },
                snippets={"inputs": _generate_input_macro(len(batch))},
            )
            first_column += starts[-1]

    def _concat_batch(self, batch: Sequence[_Matrix], row_count: int) -> _Matrix:
        if len(batch) == 1:
            return batch[0]
        width = sum(x.width for x in batch)
        result = _Matrix(self.scratch((row_count, width), batch[0].tensor.dtype), width, width)
        self._record_concat(list(batch), result)
        return result


def infer_concat_shape(inputs: Sequence[TensorSpec | Tensor | NDArray[Any]], axis: int) -> tuple[int, Shape]:
    """Return the normalized `axis` and the output shape, or raise if `inputs` cannot be concatenated."""
    if not inputs:
        raise InvalidArgumentError("concatenation requires at least 1 input, but got 0")
    first, rank = inputs[0], len(inputs[0].shape)
    axis = normalize_axis(axis, rank)
    outer, inner, length = first.shape[:axis], first.shape[axis + 1 :], 0
    for x in inputs:
        shape = x.shape
        if len(shape) != rank or shape[:axis] != outer or shape[axis + 1 :] != inner or x.dtype != first.dtype:
            raise InvalidArgumentError(
                f"cannot concatenate {first.dtype}{list(first.shape)} and {x.dtype}{list(shape)} along axis {axis}: "
                "the dtypes and all other sizes must be equal"
            )
        length += shape[axis]
    return axis, (*outer, length, *inner)


def _view_as_matrix(tensor: Tensor, axis: int) -> _Matrix:
    if tensor.packing > 1 and axis == 1:
        return _Matrix(view_as_unsigned(tensor), tensor.shape[1], tensor.packing)
    width = math.prod(tensor.spec.stored_shape[axis:])
    return _Matrix(view_as_unsigned(tensor), width, width)


@functools.cache
def _generate_input_macro(input_count: int) -> str:
    return "#define FOR_EACH_INPUT(F) " + " ".join(f"F({i}, x{i})" for i in range(input_count))
