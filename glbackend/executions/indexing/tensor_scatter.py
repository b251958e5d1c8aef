"""Writing consecutive time steps into a copy of a KV cache."""

import math
from collections.abc import Sequence

from glbackend.core.spec import TensorSpec, normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.indices import Indices
from glbackend.executions.indexing.lookup import record_lookup
from glbackend.executions.indexing.scatter import validate_updates
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param


class GLTensorScatter(Execution):
    """Write `updates` along `axis` of batch b from `starts[b]`. The inputs are `[cache, updates, starts]`.

    If `is_circular`, time steps past the end of the axis wrap around.
    """

    input_count = 3

    def __init__(self, backend: Runtime, axis: int, is_circular: bool) -> None:
        super().__init__(backend)
        self.axis, self.is_circular = axis, is_circular

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        cache, updates, starts = inputs
        shape, axis = cache.shape, normalize_axis(self.axis, len(cache.shape))
        update_length = updates.shape[axis] if len(updates.shape) == len(shape) else 0
        validate_updates(cache, updates, (*shape[:axis], min(update_length, shape[axis]), *shape[axis + 1 :]))
        if axis == 0:
            raise InvalidArgumentError(f"axis must follow the batch axis of shape {list(shape)}, but is {self.axis}")
        if starts.shape != shape[:1]:
            raise InvalidArgumentError(f"starts must have shape {list(shape[:1])}, not {list(starts.shape)}")
        return [cache.to_contiguous()]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (cache, updates, starts), (y,) = inputs, outputs
        axis = normalize_axis(self.axis, cache.ndim)
        inner_size = math.prod(cache.shape[axis + 1 :])
        params: dict[str, Param] = {
            "inner_size": Divisor(inner_size),
            "capacity": Divisor(cache.shape[axis]),
            "sequences_per_batch": Divisor(math.prod(cache.shape[1:axis])),
            "update_length": updates.shape[axis],
        }
        record_lookup(
            self, "indexing/tensor_scatter.comp", updates, y, params, run_length=inner_size,
            indices=Indices(starts, "TensorScatter"), fallback=cache, defines={"CIRCULAR": self.is_circular},
        )  # fmt: skip
