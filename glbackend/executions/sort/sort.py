"""A stable merge sort. Sorted runs are truncated to k entries, and for a small k the first runs come from selection."""

import numpy as np

from glbackend.core.integer_math import ceil_div, maximum, minimum, next_power_of_two
from glbackend.core.spec import INT32, DType
from glbackend.core.symbolic.values import specialize
from glbackend.core.tensor import Tensor
from glbackend.errors import UnsupportedError
from glbackend.executions.elementwise.codegen import GeneratedCode, generate_functions
from glbackend.executions.reduce.combine import make_comparison
from glbackend.gl.device import Device
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Divisor

_COMPARISONS_PER_PASS = 32  # for each invocation, approximately
_SELECTION_CHUNK_SIZE = 4096  # elements that one workgroup selects from
_MIN_SELECTION_EXTENT = 256


def generate_comparison(dtype: DType, device: Device) -> GeneratedCode:
    """Return the function that sort/compare.glsl calls."""
    return generate_functions({"is_greater": make_comparison("max")}, [dtype, dtype], device)


def record_sort(
    recorder: Recorder, x: Tensor, indices: Tensor, values: Tensor | None = None, descending: bool = False
) -> None:
    """Sort the keys of `x`, [outer, extent, inner, key length], and write the first k `indices`, [outer, k, inner]."""
    if not indices.size:
        return
    (outer_size, extent, inner_size, key_length), k = x.shape, indices.shape[1]
    device, row_count = recorder.backend.device, outer_size * inner_size
    code = generate_comparison(x.dtype, device)
    runs = _select_chunk_top_k(recorder, x, k, descending) if key_length == 1 else None
    run_span = 1 if runs is None else _SELECTION_CHUNK_SIZE  # the elements of a row that each run covers
    while True:
        run_count, run_capacity = ceil_div(extent, run_span), minimum(run_span, k)
        fan_in = _choose_fan_in(device, run_capacity, key_length)
        merged_count, merged_capacity = ceil_div(run_count, fan_in), minimum(run_span * fan_in, k)
        is_last_pass = merged_count == 1
        merged = indices if is_last_pass else recorder.scratch((row_count, merged_count, merged_capacity), INT32)
        writes = {"merged": merged, **({"values": values} if is_last_pass and values is not None else {})}
        recorder.dispatch(
            "sort/sort.comp",
            reads={"x": x} if runs is None else {"x": x, "runs": runs},
            writes=writes,
            defines={"FIRST_PASS": runs is None, "LAST_PASS": is_last_pass, "WRITES_VALUES": "values" in writes},
            params={
                **code.params,
                "extent": extent,
                "inner_size": Divisor(inner_size),
                "key_length": key_length,
                "direction": -1 if descending else 1,
                "fan_in": Divisor(fan_in),
                "run_count": Divisor(run_count),
                "run_capacity": Divisor(run_capacity),
                "run_span": run_span,
                "merged_count": merged_count,
                "merged_capacity": merged_capacity,
            },
            snippets={"expressions": code.text},
            threads=row_count * run_count * run_capacity,
        )
        if is_last_pass:
            return
        runs, run_span = merged, run_span * fan_in


def _select_chunk_top_k(recorder: Recorder, x: Tensor, k: int, descending: bool) -> Tensor | None:
    """Return the first k indices of each chunk in sorted order, or None if selection is unsupported or slower."""
    (outer_size, extent, inner_size, _), device = x.shape, recorder.backend.device
    local_size, run_count = maximum(128, next_power_of_two(2 * k)), ceil_div(extent, _SELECTION_CHUNK_SIZE)
    is_supported = local_size <= min(device.max_local_size, _SELECTION_CHUNK_SIZE) and x.dtype.itemsize <= 4
    if not is_supported or extent < maximum(_MIN_SELECTION_EXTENT, 2 * k):
        return None
    runs, local_size = recorder.scratch((outer_size * inner_size, run_count, k), INT32), specialize(local_size)
    recorder.dispatch(
        "sort/top_k.comp",
        reads={"x": x},
        writes={"runs": runs},
        defines={
            "ELEMENTS_PER_THREAD": _SELECTION_CHUNK_SIZE // local_size,
            "BIT_WIDTH": 8 * x.dtype.itemsize,
            "IS_FLOAT": x.dtype.kind == "f",
            "IS_SIGNED": x.dtype.kind == "i",
        },
        params={
            "extent": extent,
            "inner_size": Divisor(inner_size),
            "run_count": Divisor(run_count),
            "k": k,
            "key_xor_mask": np.uint32(0 if descending else 2**32 - 1),
        },
        groups=outer_size * inner_size * run_count,
        local_size=local_size,
    )
    return runs


def _choose_fan_in(device: Device, run_capacity: int, key_length: int) -> int:
    """Return the number of runs that one pass merges. Each further run costs an invocation one binary search."""
    comparisons_per_search, comparison_budget = run_capacity.bit_length(), _COMPARISONS_PER_PASS
    if device.loop_limit:
        comparison_budget = minimum(comparison_budget, device.loop_limit // (key_length + 4) - 1)
        if comparison_budget < comparisons_per_search:
            raise UnsupportedError(f"comparing slices of {key_length:,} elements exceeds {device.name}'s loop limit")
    return 1 + maximum(1, comparison_budget // comparisons_per_search)
