"""Applies taps along axes of a tensor, in passes of one or two axes each."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import DType
from glbackend.core.tensor import Tensor
from glbackend.executions.image.compute_dtype import get_compute_dtype, make_dtype_defines
from glbackend.executions.image.resize_taps import OUTSIDE, TapFormula, TapTable
from glbackend.executions.loop_limit import check_loop_limit
from glbackend.executions.strided.map import dispatch_vec4s
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Divisor, Param

_MAX_UNROLLED_TAPS = 4  # along one axis; two such axes share a pass
_LOOP_ITERATIONS_PER_TAP = 12  # if the driver unrolls no loop


def record_resize_passes(
    recorder: Recorder, x: Tensor, tables: Mapping[int, TapTable | TapFormula], extrapolation_value: float, y: Tensor
) -> None:
    """Resize `x` into `y`, which has the same packing. `tables` has an entry for each axis that changes."""
    is_weighted = any(table.tap_count > 1 for table in tables.values())
    compute_dtype = get_compute_dtype(x.dtype) if is_weighted else x.dtype
    extrapolates = any(isinstance(table, TapTable) and (table.indices == OUTSIDE).any() for table in tables.values())
    fill = recorder.constant(_saturate_cast(extrapolation_value, compute_dtype)) if extrapolates else None
    passes = _schedule_passes(x, y, tables)
    for axes in passes:
        shape = tuple(y.shape[axis] if axis in axes else size for axis, size in enumerate(x.shape))
        target = y if axes is passes[-1] else recorder.scratch(x.spec._replace(shape=shape, dtype=compute_dtype))
        _record_pass(recorder, x, {axis: tables[axis] for axis in axes}, fill, target)
        x = target


def _saturate_cast(value: float, dtype: DType) -> NDArray[np.generic]:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        value = 0 if math.isnan(value) else round(min(max(value, limits.min), limits.max))
    with np.errstate(over="ignore"):
        return np.array(value, dtype)


def _schedule_passes(x: Tensor, y: Tensor, tables: Mapping[int, TapTable | TapFormula]) -> list[list[int]]:
    """Pair adjacent axes whose taps are unrolled, and put first the passes that shrink the tensor most."""
    unrolled_axes = {axis for axis, table in tables.items() if table.tap_count <= _MAX_UNROLLED_TAPS}
    passes: list[list[int]] = []
    for axis in sorted(tables, reverse=True):
        if passes and passes[-1] == [axis + 1] and {axis, axis + 1} <= unrolled_axes:
            passes[-1].insert(0, axis)
        else:
            passes.append([axis])

    def compute_size_after(axes: list[int]) -> int:
        return math.prod([(y if axis in axes else x).shape[axis] for axis in tables])

    return sorted(passes, key=compute_size_after)


def _record_pass(recorder: Recorder, x: Tensor, tables: Mapping[int, Any], fill: Tensor | None, y: Tensor) -> None:
    """`tables` holds only tables or only formulas."""
    row_axis, column_axis = min(tables), max(tables)
    row_taps, column_taps = tables[row_axis].tap_count if len(tables) == 2 else 0, tables[column_axis].tap_count
    check_loop_limit(recorder.backend.device, column_taps, _LOOP_ITERATIONS_PER_TAP, "filter taps")
    columns_first = [tables[axis] for axis in sorted(tables, reverse=True)]
    compute_dtype = get_compute_dtype(x.dtype) if column_taps > 1 else x.dtype
    reads = {"x": x}
    params: dict[str, Param] = {}
    if has_formulas := isinstance(tables[column_axis], TapFormula):
        _, slopes, offsets, divisors, coefficients = zip(tables[column_axis], tables[row_axis], strict=True)
        params = {
            "tap_slopes": slopes, "tap_offsets": offsets, "tap_divisors": list(map(Divisor, divisors)),
            "cubic_coefficient": coefficients[0],
        }  # fmt: skip
    else:
        reads["indices"] = recorder.constant(np.concatenate([table.indices.ravel() for table in columns_first]))
        if column_taps > 1:
            weights = np.concatenate([table.weights.ravel() for table in columns_first], dtype=compute_dtype)
            reads["weights"] = recorder.constant(weights)
    if fill is not None:
        reads["extrapolation_value"] = fill
    inner_size = math.prod(x.spec.stored_shape[column_axis + 1 :])
    defines = {
        **make_dtype_defines(compute_dtype, y.dtype), "WEIGHTED": column_taps > 1, "ROW_TAPS": row_taps,
        "COLUMN_TAPS": column_taps if column_taps <= _MAX_UNROLLED_TAPS else "column_tap_count",
        "FORMULAS": has_formulas, "VEC4_LOADS": inner_size % 4 == 0, "EXTRAPOLATES": fill is not None,
    }  # fmt: skip
    params |= {
        "inner": Divisor(inner_size), "output_rows": Divisor(y.shape[row_axis]),
        "output_columns": Divisor(y.shape[column_axis]), "input_rows": x.shape[row_axis],
        "input_columns": x.shape[column_axis], "column_tap_count": column_taps, "last_element": y.spec.stored_size - 1,
    }  # fmt: skip
    dispatch_vec4s(
        recorder, "image/resize.comp", y.spec.quads, reads=reads, writes={"y": y}, defines=defines, params=params
    )
