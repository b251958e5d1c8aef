"""Arithmetic progressions, and constant tensors as those with a step of zero."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import FLOAT16, FLOAT32, INT32, Shape, TensorSpec, validate_dtype
from glbackend.core.symbolic.array import to_argument
from glbackend.core.symbolic.values import apply_function, find_table
from glbackend.core.tensor import Tensor
from glbackend.executions.indexing.literal import split_words
from glbackend.executions.strided.copy import view_as_unsigned
from glbackend.executions.strided.layout import make_contiguous_spec
from glbackend.executions.strided.map import dispatch_vec4s
from glbackend.runtime.execution import Execution
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime

type _Scalar = NDArray[Any] | np.generic


class GLRange(Execution):
    """Generate `start + i * step` for each flat index i of `shape`, in the dtype of the scalar `start`.

    Without `step`, every element is `start`, bit for bit.
    """

    input_count = 0

    def __init__(self, backend: Runtime, shape: Shape, start: _Scalar, step: _Scalar | None = None) -> None:
        super().__init__(backend)
        self.shape, self.start, self.step = shape, start, step

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return [make_contiguous_spec(self.shape, validate_dtype(self.start.dtype))]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (y,), start, step = outputs, self.start, self.step
        if step is None or y.dtype.kind != "f":
            y = view_as_unsigned(y)
        elif y.dtype == FLOAT16:
            start, step = (apply_function(np.asarray, to_argument(x), FLOAT32) for x in (start, step))
        defines = {"IS_FLOAT": y.dtype.kind == "f", "IS_64_BIT": y.dtype.itemsize == 8}
        params = {
            "start_words": split_words(start, 2),
            "step_words": split_words(np.int64(0) if step is None else step, 2),
        }
        dispatch_vec4s(self, "indexing/range.comp", y.spec.quads, writes={"y": y}, defines=defines, params=params)


def record_range(recorder: Recorder, shape: Shape, step: int) -> Tensor:
    """Return `step` times each flat index of `shape`, as int32: a constant, unless `shape` is symbolic."""
    if find_table(shape):
        return recorder.apply(GLRange(recorder.backend, shape, np.int32(0), np.int32(step)))
    return recorder.constant(step * np.arange(math.prod(shape), dtype=INT32).reshape(shape))
