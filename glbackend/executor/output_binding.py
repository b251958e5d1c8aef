"""Returns a run's outputs to the caller, who may keep and modify them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.gl.memory import Allocation
from glbackend.ir.graph import TensorData
from glbackend.runtime.device_errors import ErrorChecks
from glbackend.runtime.pending import Download
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.views import check_writable, get_base, may_overlap, resolve_view


def make_owned_tensors(backend: Runtime, values: Sequence[TensorData], owned_outputs: set[Allocation]) -> list[Tensor]:
    """Return contiguous tensors that share no memory with a feed, a constant or each other.

    An allocation among `owned_outputs` is returned without a copy, once, and is removed from that set.
    """

    def make_owned_tensor(x: TensorData) -> Tensor:
        if not isinstance(x, Tensor):
            return backend.tensor(x)
        if x.allocation in owned_outputs and x.spec.is_contiguous:
            owned_outputs.remove(x.allocation)
            return x
        return backend.clone(x)

    return list(map(make_owned_tensor, values))


def write_outputs(backend: Runtime, writes: Sequence[tuple[str, TensorData, Tensor]]) -> None:
    """Write each named output into its target. All are read before any is written, and none is if one mismatches."""
    for name, value, target in writes:
        if (value.shape, value.dtype) != (target.shape, target.dtype):
            actual = f"{value.dtype.name}{list(value.shape)}"
            raise InvalidArgumentError(f"output {name!r} is {actual}, and cannot be written into {target.spec}")
        check_writable(target)
    allocations = {get_base(target).allocation for _, _, target in writes}
    if len(allocations) < len(writes):
        for (first_name, _, first), (second_name, _, second) in itertools.combinations(writes, 2):
            if may_overlap(first, second):
                raise InvalidArgumentError(
                    f"outputs {first_name!r} and {second_name!r} cannot be written into the same tensor elements"
                )
    # An output that is a view of a feed may be overwritten as another output's target.
    values = [resolve_view(x) if isinstance(x, Tensor) else x for _, x, _ in writes]
    values = [
        backend.clone(x) if isinstance(x, Tensor) and (x.allocation in allocations or x.allocation.external) else x
        for x in values
    ]
    for value, (_, _, target) in zip(values, writes, strict=True):
        if isinstance(value, Tensor):
            backend.copy(value, target)
        else:
            backend.write(target, value)


def download_outputs(
    backend: Runtime, values: Sequence[TensorData], error_checks: ErrorChecks
) -> tuple[list[Any], Download | None]:
    """Return new arrays, which hold the data once the returned download has finished."""
    tensors = [x for x in values if isinstance(x, Tensor)]
    download = backend.start_read(tensors, error_checks) if tensors or (values and error_checks) else None
    downloaded = iter(download.arrays if download else ())
    return [next(downloaded) if isinstance(x, Tensor) else np.array(x, order="C") for x in values], download
