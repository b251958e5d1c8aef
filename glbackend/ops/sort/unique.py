"""Unique, as a sort of slices followed by a compaction."""

from glbackend.core.spec import BOOL, INT64
from glbackend.core.tensor import Tensor
from glbackend.executions.sort.unique import GLSortSlices
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.scan.compress import add_int64_vector, emit_flatten
from glbackend.runtime.recorder import Recorder

_SORT_SLICES = "glbackend.SortSlices"


def decompose_unique(builder: Builder, x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    """A segment is a range of equal slices in sorted order."""
    emit = builder.emit
    x, axis = (emit_flatten(builder, x), 0) if axis is None else (x, axis)
    order, is_segment_start = builder.emit_outputs(_SORT_SLICES, 2, x, axis=axis)
    starts = emit_flatten(builder, emit("NonZero", is_segment_start))
    bounds = emit("Concat", starts, emit("Shape", order), axis=0)
    counts = emit("Sub", emit("Slice", bounds, add_int64_vector(builder, 1), emit("Shape", bounds)), starts)
    start_counts = emit("CumSum", emit("Cast", is_segment_start, to=INT64), add_int64_vector(builder, 0))
    segment_ids = emit("Sub", start_counts, add_int64_vector(builder, 1))
    first_indices, inverse_indices = emit("Gather", order, starts), emit("ScatterElements", order, order, segment_ids)
    if not sorted:
        input_order = emit(_SORT_SLICES, first_indices)
        first_indices, counts = emit("Gather", first_indices, input_order), emit("Gather", counts, input_order)
        inverse_indices = emit("Gather", emit(_SORT_SLICES, input_order), inverse_indices)
    return [emit("Gather", x, first_indices, axis=axis), first_indices, inverse_indices, counts]


def lower_sort_slices(recorder: Recorder, x: Tensor, *, axis: int = 0, output_count: int) -> list[Tensor]:
    return recorder.apply_all(GLSortSlices(recorder.backend, axis, mark_segments=output_count > 1), [x])


register_op(OpDef("Unique", decompose=decompose_unique))
register_op(OpDef(_SORT_SLICES, lower=lower_sort_slices, dtype=[INT64, BOOL], rank=1))
