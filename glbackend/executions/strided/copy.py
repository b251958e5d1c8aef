"""Bit-exact copies between any strides, storages and packings."""

import numpy as np

from glbackend.core.strided_view import StridedView
from glbackend.core.symbolic.values import find_table
from glbackend.core.tensor import Tensor
from glbackend.executions.strided.iteration_space import IterationSpace, get_source_order, make_iteration_space
from glbackend.executions.strided.map import record_map
from glbackend.executions.strided.tile_selection import select_tile
from glbackend.executions.strided.tiled_copy import record_tiled_copy
from glbackend.executions.strided.transpose import record_transpose
from glbackend.runtime.recorder import Recorder

MIN_TILED_ELEMENTS = 2**18  # the launch dominates the time of a smaller copy, whatever the kernel
_CACHE_LINE_BYTES = 128


def view_as_unsigned(tensor: Tensor) -> Tensor:
    """View `tensor` as unsigned integers: NaNs keep their payloads, and dtypes of one size share programs."""
    return tensor.view(tensor.spec._replace(dtype=np.dtype(f"u{tensor.dtype.itemsize}")))


def record_copy(recorder: Recorder, source: StridedView, target: Tensor) -> None:
    """Fill `target` from `source`, which has the same shape and dtype."""
    source, y = source._replace(tensor=view_as_unsigned(source.tensor)), view_as_unsigned(target)
    is_symbolic = find_table((source[1:], y.spec)) is not None
    # On a CPU, shared memory is only one more copy.
    may_tile = not recorder.backend.device.software and (y.size > 0 if is_symbolic else y.size >= MIN_TILED_ELEMENTS)
    space = make_iteration_space(source, y.spec) if may_tile else None
    if space is not None and _is_transpose(space, y.dtype.itemsize):
        if not is_symbolic:
            record_tiled_copy(recorder, source, y, space, *select_tile(recorder, space, source.tensor.spec, y.spec))
            return
        if record_transpose(recorder, source.tensor, y, space):
            return
    record_map(recorder, "strided/map.comp", {"x": source}, y)


def _is_transpose(space: IterationSpace, itemsize: int) -> bool:
    """Return whether the source has contiguous runs that a copy in the target's order would read uncoalesced."""
    axes = space.axes
    if len(axes) < 2 or axes[0].source_stride == 0:
        return False
    if axes[0].source_stride == 1 and any(axis.source_stride == 1 for axis in axes[1:]):
        return False  # overlapping windows share their cache lines
    is_coalesced = abs(axes[0].source_stride) == 1 and axes[0].extent * itemsize >= _CACHE_LINE_BYTES
    return not is_coalesced and axes[get_source_order(axes)[0]].source_stride == 1
