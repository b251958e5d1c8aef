"""MatMul and Conv whose weights stay quantised."""

import math
from collections.abc import Sequence
from typing import Any

from glbackend.core.spec import UINT32, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.conv.conv import GLConv
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.gemm.epilogue import Epilogue
from glbackend.executions.gemm.gemm import Matrix, record_gemm
from glbackend.executions.gemm.gemv import GEMV_MAX_ROWS
from glbackend.executions.gemm.matmul import GLMatMul
from glbackend.executions.gemm.tiles import GemmProblem
from glbackend.executions.quantized.weights import WeightEncoding
from glbackend.runtime.runtime import Runtime


class GLQuantizedMatMul(GLMatMul):
    """MatMul of [a, values, *epilogue operands]. `values`, `table` and `encoding` come from `encode_weights`."""

    def __init__(self, backend: Runtime, table: Tensor, encoding: WeightEncoding, epilogue: Expression | None) -> None:
        super().__init__(backend, epilogue=epilogue)
        self._table, self._encoding = table, encoding

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return super().output_specs(_get_decoded_specs(inputs, self._table))

    def infer_gemm_spec(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        return super().infer_gemm_spec(a, TensorSpec(self._encoding.shape))

    def get_column_axis(self, a: TensorSpec, b: TensorSpec) -> int:
        return -1

    def dispatch_gemm(self, a: Tensor, b: Tensor, y: Tensor, epilogue: Epilogue) -> None:
        k, n = self._encoding.shape
        problem = GemmProblem(1, math.prod(a.shape[:-1]), n, k)
        a_matrix, y_matrix = Matrix(self.convert(a), 0, k, k % 4 == 0), Matrix(y, 0, n, n % 4 == 0)
        *group_counts, group_k, row_length = b.shape
        # Whether one 16-byte load gives a packed group, and that group has one scale for each column.
        loads_whole_groups = group_k * row_length * b.dtype.itemsize == 16 and self._encoding.block_size % group_k == 0
        if loads_whole_groups and problem.m <= GEMV_MAX_ROWS:
            b = b.view(TensorSpec((*group_counts, 4), UINT32))
        loader = self._encoding.make_loader(b, self._table)
        record_gemm(self, problem, a_matrix, Matrix(b, 0, 0, True), y_matrix, epilogue, b_loader=loader, rows="tokens")


class GLQuantizedConv(GLConv):
    """Conv of [x, values, *epilogue operands]. `values`, `table` and `encoding` come from `encode_weights`."""

    def __init__(
        self, backend: Runtime, values: Tensor, table: Tensor, encoding: WeightEncoding, **options: Any
    ) -> None:
        super().__init__(backend, **options, channels_last=True, weight_shape=encoding.shape)
        self._table, self.b_loader = table, encoding.make_loader(values, table)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return super().output_specs(_get_decoded_specs(inputs, self._table))


def _get_decoded_specs(inputs: Sequence[TensorSpec], table: Tensor) -> list[TensorSpec]:
    """Return `inputs` with the weights in the dtype of the first input, to which they are decoded."""
    a, b, *operands = inputs
    if a.dtype.kind != table.dtype.kind or a.dtype.itemsize > 4:
        raise InvalidArgumentError(f"cannot multiply {a.dtype} by weights that dequantise to {table.dtype}")
    return [a, b._replace(dtype=a.dtype), *operands]
