"""Matrix multiplication."""

import math

from glbackend.core.spec import Shape, TensorSpec, broadcast_shapes
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.gemm.epilogue import Epilogue, GemmExecution
from glbackend.executions.gemm.gemm import Matrix, record_gemm
from glbackend.executions.gemm.tiles import GemmProblem
from glbackend.runtime.runtime import Runtime


class GLMatMul(GemmExecution):
    """Matrix multiplication with the semantics of `numpy.matmul`.

    The inputs are `[a, b]`, of shapes `[..., M, K]` and `[..., K, N]` and of the same numeric dtype, in any storage
    and packing. The batch axes broadcast, and an input of rank 1 is a vector. The output has shape `[..., M, N]` and
    the inputs' dtype. float16 is accumulated in float32.

    Args:
        backend: The backend that runs the execution.
        epilogue: For the graph compiler: an elementwise expression of the result and of any further inputs.

    Raises:
        InvalidArgumentError: From `outputs_for` and `onResize`, if there are not two inputs, an input is a scalar or
            bool, the dtypes or the sizes K differ, or the batch axes do not broadcast.
    """

    def __init__(self, backend: Runtime, *, epilogue: Expression | None = None) -> None:
        super().__init__(backend, epilogue)

    def infer_gemm_spec(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0]:
            raise InvalidArgumentError(
                f"cannot multiply matrices of shapes {list(a.shape)} and {list(b.shape)}: "
                "expected [..., M, K] and [..., K, N]"
            )
        column_shape = b.shape[-1:] if len(b.shape) > 1 else ()
        return TensorSpec(broadcast_shapes(a.shape[:-2], b.shape[:-2]) + a.shape[-2:-1] + column_shape, a.dtype)

    def get_column_axis(self, a: TensorSpec, b: TensorSpec) -> int | None:
        # The kernel's column index continues across batches, as a convolution's groups require.
        return -1 if len(b.shape) > 1 and math.prod(b.shape[:-2]) == 1 else None

    def dispatch_gemm(self, a: Tensor, b: Tensor, y: Tensor, epilogue: Epilogue) -> None:
        batch_shape = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        batch_count, m, k = math.prod(batch_shape), math.prod(a.shape[-2:-1]), a.shape[-1]
        n = b.shape[-1] if b.ndim > 1 else 1
        if math.prod(b.shape[:-2]) == 1:  # all batches share B, so they fold into M
            batch_shape, batch_count, m = a.shape[:-2], 1, batch_count * m
        record_gemm(
            self,
            GemmProblem(batch_count, m, n, k),
            self._convert_to_matrix(a, batch_shape, m, k),
            self._convert_to_matrix(b, batch_shape, k, n),
            Matrix(y, m * n, n, n % 4 == 0),
            epilogue,
            rows="tokens",
        )

    def _convert_to_matrix(self, x: Tensor, batch_shape: Shape, row_count: int, column_count: int) -> Matrix:
        matrix_count = math.prod(x.shape[:-2])
        has_batch_stride = matrix_count in (1, math.prod(batch_shape))  # a partial broadcast must be materialised
        source = x if has_batch_stride else StridedView.from_tensor(x).broadcast_to(batch_shape + x.shape[-2:])
        batch_stride = 0 if matrix_count == 1 else row_count * column_count
        return Matrix(self.convert(source), batch_stride, column_count, column_count % 4 == 0)
