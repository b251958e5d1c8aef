"""NonMaxSuppression. One node selects and counts the boxes; the next needs that count for its output shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.arguments import to_int_list
from glbackend.core.spec import INT32, INT64
from glbackend.core.tensor import Tensor
from glbackend.executions.image.non_max_suppression import GLCompactBoxes, GLSelectBoxes
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.registry import OpDef, register_op
from glbackend.runtime.recorder import Recorder

_SELECT_BOXES, _COMPACT_BOXES = "glbackend.SelectBoxes", "glbackend.CompactBoxes"


def decompose_non_max_suppression(builder: Builder, *inputs: Value | None, center_point_box: int = 0) -> Value:
    selected, counts = builder.emit_outputs(_SELECT_BOXES, 2, *inputs, centered=bool(center_point_box))
    ends = builder.emit("CumSum", counts, builder.add_constant(np.int32(0)))
    return builder.emit(_COMPACT_BOXES, selected, ends, builder.emit("ReduceSum", counts, keepdims=0))


def lower_select_boxes(
    recorder: Recorder,
    boxes: Tensor,
    scores: Tensor,
    max_count: NDArray[Any] | None = None,
    iou_threshold: NDArray[Any] | None = None,
    score_threshold: NDArray[Any] | None = None,
    *,
    centered: bool,
) -> list[Tensor]:
    execution = GLSelectBoxes(
        recorder.backend,
        0 if max_count is None or max_count.size == 0 else to_int_list(max_count)[0],
        _to_scalar(iou_threshold) or 0.0,
        _to_scalar(score_threshold),
        centered,
    )
    return recorder.apply_all(execution, [boxes, scores])


def lower_compact_boxes(recorder: Recorder, selected: Tensor, ends: Tensor, total_count: NDArray[Any]) -> Tensor:
    return recorder.apply(GLCompactBoxes(recorder.backend, total_count.item()), selected, ends)


def _to_scalar(array: NDArray[Any] | None) -> float | None:
    return None if array is None or array.size == 0 else float(np.ravel(array)[0])


register_op(OpDef("NonMaxSuppression", decompose=decompose_non_max_suppression))
register_op(
    OpDef(
        _SELECT_BOXES,
        lower=lower_select_boxes,
        static_inputs=("max_count", "iou_threshold", "score_threshold"),
        dtype=INT32,
        rank=[3, 1],
    )
)
register_op(OpDef(_COMPACT_BOXES, lower=lower_compact_boxes, static_inputs=("total_count",), dtype=INT64, rank=2))
