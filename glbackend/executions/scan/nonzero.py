"""The coordinates of a mask's true elements."""

from collections.abc import Sequence

from glbackend.core.spec import INT32, INT64, MAX_RANK, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.executions.scan.scan import GLScan
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor


class GLNonZero(Execution):
    """The coordinates of a bool tensor's `nonzero_count` true elements, as int64 [rank, nonzero_count]."""

    input_count = 1

    def __init__(self, backend: Runtime, nonzero_count: int) -> None:
        super().__init__(backend)
        self.nonzero_count = nonzero_count

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return [TensorSpec((len(inputs[0].shape), self.nonzero_count), INT64)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (mask,), (y,) = inputs, outputs
        if not y.size:
            return
        self.dispatch(
            "scan/nonzero.comp",
            reads={
                "prefix_counts": self.apply(
                    GLScan(self.backend, "sum", 0, dtype=INT32), mask.view_with_shape(mask.size)
                )
            },
            writes={"y": y},
            params={
                "nonzero_count": self.nonzero_count,
                "rank": mask.ndim,
                "extents": [Divisor(size) for size in mask.shape + (1,) * (MAX_RANK - mask.ndim)],
            },
            threads=mask.size,
        )
