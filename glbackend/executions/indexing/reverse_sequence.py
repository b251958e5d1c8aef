"""Reversing a prefix of each sequence in a batch."""

import math
from collections.abc import Sequence

from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.indices import Indices
from glbackend.executions.indexing.lookup import record_lookup
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param


class GLReverseSequence(Execution):
    """Reverse the first `lengths[b]` time steps of each batch b. The inputs are `[x, lengths]`.

    `time_axis` is 0 or 1, and the other of the two is the batch axis.
    """

    input_count = 2

    def __init__(self, backend: Runtime, time_axis: int) -> None:
        super().__init__(backend)
        self.time_axis = time_axis

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        x, lengths = inputs
        if len(x.shape) < 2 or lengths.shape != (x.shape[1 - self.time_axis],):
            raise InvalidArgumentError(
                f"lengths of shape {list(lengths.shape)} do not fit x of shape {list(x.shape)}: "
                f"x must have rank 2 or more, with one length for each index of axis {1 - self.time_axis}"
            )
        return [x.to_contiguous()]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x, lengths), (y,) = inputs, outputs
        inner_size = math.prod(x.shape[2:])
        params: dict[str, Param] = {
            "inner_size": Divisor(inner_size),
            "column_count": Divisor(x.shape[1]),
            "time_axis": self.time_axis,
            "step_count": x.shape[self.time_axis],
        }
        indices = Indices(lengths, "ReverseSequence")
        record_lookup(self, "indexing/reverse_sequence.comp", x, y, params, run_length=inner_size, indices=indices)
