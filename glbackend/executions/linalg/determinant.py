"""Determinants, by Gaussian elimination with partial pivoting: a pivot search and an update for each row."""

import math
from collections.abc import Sequence

from glbackend.core.spec import INT32, TensorSpec
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import make_call
from glbackend.executions.reduce.combine import get_accumulator_dtype
from glbackend.executions.reduce.kernel import VALUE, Reduction, record_reduction, reduce_tensor
from glbackend.runtime.execution import Execution
from glbackend.shader.params import Divisor

_ARGMAX_ABS = Reduction("max", make_call("abs", VALUE), select_index="first")


class GLDeterminant(Execution):
    """`numpy.linalg.det`."""

    input_count = 1

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        if len(x.shape) < 2 or x.shape[-1] != x.shape[-2] or x.dtype.kind != "f":
            raise InvalidArgumentError(f"x must hold square floating-point matrices, got {x}")
        return [TensorSpec(x.shape[:-2], x.dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        if not x.size:
            record_reduction(self, Reduction("prod"), x, [x.ndim - 2, x.ndim - 1], y)
            return
        batch_size, dtype = math.prod(x.shape[:-2]), get_accumulator_dtype(x.dtype)
        matrices = x.view_with_shape(batch_size, *x.shape[-2:])
        column = self.convert(StridedView.from_tensor(matrices).slice_axis(2, 0, 1))
        previous: dict[str, Tensor] = {}
        for size in range(x.shape[-1], 0, -1):
            pivot_rows = reduce_tensor(self, _ARGMAX_ABS, column, [1], dtype=INT32)
            complements, column = (self.scratch((batch_size, size - 1, width), dtype) for width in (size - 1, 1))
            product = y if size == 1 else self.scratch(y.shape, dtype)
            self.dispatch(
                "linalg/determinant.comp",
                reads={"x": matrices, "pivot_rows": pivot_rows, **previous},
                writes={"y": complements, "column": column, "product": product},
                defines={"FIRST": not previous},
                params={"size": Divisor(size)},
                threads=matrices.size,
            )
            matrices, previous = complements, {"previous_product": product}
