"""Changing how many elements of an axis are stored contiguously."""

from collections.abc import Sequence

import numpy as np

from glbackend.core.spec import PACKINGS, TensorSpec, normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime


class GLPacking(Execution):
    """Store `axis` in groups of `out_packing` elements, bit for bit, with zeros in the padding lanes.

    If the packing does not change, `outputs_for` returns the input itself. An output that the caller allocates may have
    either storage, but must have the result's packing.

    Args:
        backend: The backend that owns the tensors.
        out_packing: The group size: 1, 4, 8 or 16.
        use_padding: Whether to pad an axis whose size is not a multiple of `out_packing`. Otherwise such an input keeps
            its packing.
        axis: The axis to pack.

    Raises:
        InvalidArgumentError: If `out_packing` or `axis` is invalid, or if the output has another packing.
    """

    input_count = 1
    any_layout = True

    def __init__(self, backend: Runtime, out_packing: int = 1, use_padding: bool = False, axis: int = 0) -> None:
        super().__init__(backend)
        if not isinstance(out_packing, int | np.integer) or out_packing not in PACKINGS:
            raise InvalidArgumentError(f"out_packing must be one of {PACKINGS}, not {out_packing!r}")
        self.out_packing, self.use_padding, self.axis = int(out_packing), use_padding, axis

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        if not x.shape and self.out_packing == 1:
            return [x]
        axis = normalize_axis(self.axis, len(x.shape))
        return [
            x if x.shape[axis] % self.out_packing and not self.use_padding else x.with_packing(self.out_packing, axis)
        ]

    def get_output_views(self, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        (x,) = inputs
        return [x] if self.output_specs([x.spec]) == [x.spec] else None

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        (expected,) = self.output_specs([x.spec])
        if y.spec._replace(storage=x.storage) != expected:
            raise InvalidArgumentError(f"the output of GLPacking must be {expected}, in either storage, not {y.spec}")
        self.copy(x, y)
