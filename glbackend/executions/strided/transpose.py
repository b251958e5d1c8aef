"""The transpose of 32-bit elements for symbolic sizes. A tiled copy is faster, but has a program for each alignment."""

import math

from glbackend.core.integer_math import ceil_div, maximum, minimum
from glbackend.core.tensor import Tensor
from glbackend.executions.strided.iteration_space import UNBOUNDED, CopyAxis, IterationSpace
from glbackend.runtime.recorder import Recorder
from glbackend.shader.accessors import choose_access
from glbackend.shader.params import Divisor

_LOCAL_SIZE, _TILE_SHIFT = 256, 11
_COLUMN_SHIFT = 6  # unless the rows or the columns are fewer than a tile's
_OUTER_RANK = 3


def record_transpose(recorder: Recorder, x: Tensor, y: Tensor, space: IterationSpace) -> bool:
    """Return whether the kernel supports the copy, one of whose outer axes has a source stride of 1."""
    columns, *outer_axes = space.axes
    row_axis = next((index for index, axis in enumerate(outer_axes) if axis.source_stride == 1), None)
    if (
        row_axis is None
        or y.dtype.itemsize != 4
        or len(outer_axes) > _OUTER_RANK + 1
        or space.clip_limit != UNBOUNDED
        or any(axis.mask_stride for axis in outer_axes)
        or not choose_access("y", y, True, recorder.backend.device).scalar_stores
    ):
        return False
    rows = outer_axes.pop(row_axis)
    outer_axes += [CopyAxis(1, 0, 0)] * (_OUTER_RANK - len(outer_axes))
    max_column_shift = maximum(_COLUMN_SHIFT, _TILE_SHIFT - maximum(1, (rows.extent - 1).bit_length()))
    column_shift = minimum((columns.extent - 1).bit_length(), max_column_shift)
    row_shift = _TILE_SHIFT - column_shift
    column_tile_count, row_tile_count = (
        ceil_div(columns.extent, 1 << column_shift),
        ceil_div(rows.extent, 1 << row_shift),
    )
    recorder.dispatch(
        "strided/transpose.comp",
        reads={"x": x},
        writes={"y": y},
        defines={"ELEMENTS_PER_THREAD": (1 << _TILE_SHIFT) // _LOCAL_SIZE, "OUTER_RANK": _OUTER_RANK},
        params={
            "column_shift": column_shift, "row_shift": row_shift, "source_offset": space.source_offset,
            "column_count": columns.extent, "column_stride": columns.source_stride,
            "valid_column_count": space.mask_limit if columns.mask_stride else columns.extent,
            "row_count": rows.extent, "row_stride": rows.target_stride,
            "column_tile_count": Divisor(column_tile_count), "row_tile_count": Divisor(row_tile_count),
            "outer_extents": [Divisor(axis.extent) for axis in outer_axes],
            "source_strides": [axis.source_stride for axis in outer_axes],
            "target_strides": [axis.target_stride for axis in outer_axes],
        },
        groups=column_tile_count * row_tile_count * math.prod([axis.extent for axis in outer_axes]),
        local_size=_LOCAL_SIZE,
    )  # fmt: skip
    return True
