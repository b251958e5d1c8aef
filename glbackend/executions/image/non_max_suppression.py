"""Non-maximum suppression, in two executions: the second needs the first one's box count for its output shape."""

from collections.abc import Sequence

from glbackend.core.integer_math import ceil_div, maximum, minimum
from glbackend.core.spec import FLOAT32, INT32, INT64, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.range import record_range
from glbackend.executions.loop_limit import check_loop_limit
from glbackend.executions.sort.sort import record_sort
from glbackend.gl.device import Device
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor

_CHUNK_SIZE, _LOCAL_SIZE = 64, 512  # see image/non_max_suppression.comp


class GLSelectBoxes(Execution):
    """Maps [boxes, scores] to the indices of the selected boxes, [N, classes, capacity], and their counts."""

    input_count = 2

    def __init__(
        self, backend: Runtime, max_count: int, iou_threshold: float, score_threshold: float | None, centered: bool
    ) -> None:
        super().__init__(backend)
        if not 0 <= iou_threshold <= 1:
            raise InvalidArgumentError(f"iou_threshold must be in [0, 1], got {iou_threshold}")
        self._max_count, self._centered = maximum(0, max_count), centered
        self._iou_threshold, self._score_threshold = iou_threshold, score_threshold

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        boxes, scores = inputs
        if len(scores.shape) != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
            raise InvalidArgumentError(f"expected boxes [N,B,4] and scores [N,C,B], got {boxes} and {scores}")
        if {boxes.dtype, scores.dtype} != {FLOAT32}:
            raise InvalidArgumentError(f"boxes and scores must be float32, got {boxes.dtype} and {scores.dtype}")
        batch_size, class_count, box_count = scores.shape
        capacity = minimum(box_count, self._max_count)
        return [TensorSpec((batch_size, class_count, capacity), INT32), TensorSpec((batch_size * class_count,), INT32)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (boxes, scores), (selected, final_counts) = inputs, outputs
        (_, class_count, box_count), segment_count = scores.shape, final_counts.size
        counts = record_range(self, (segment_count,), step=0)
        if selected.size == 0:
            self.copy(counts, final_counts)
            return

        order = self.scratch((segment_count, box_count, 1), INT32)
        sorted_scores, live = self.scratch(order.shape), self.scratch(order.spec)
        record_sort(self, scores.view_with_shape(*order.shape, 1), order, sorted_scores, descending=True)
        boxes_per_dispatch = _get_boxes_per_dispatch(self.backend.device, box_count)
        stop = 0
        while stop < box_count:
            start, stop = stop, minimum(stop + boxes_per_dispatch, box_count)
            previous_counts, counts = counts, final_counts if stop == box_count else self.scratch(counts.spec)
            self.dispatch(
                "image/non_max_suppression.comp",
                reads={"boxes": boxes, "scores": sorted_scores, "order": order, "previous_counts": previous_counts},
                writes={"live": live, "selected": selected, "counts": counts},
                defines={"CENTERED": self._centered, "HAS_THRESHOLD": self._score_threshold is not None},
                params={
                    "box_count": box_count, "class_count": Divisor(class_count), "capacity": selected.shape[2],
                    "start": start, "stop": stop,
                    "iou_threshold": self._iou_threshold, "score_threshold": self._score_threshold or 0.0,
                },
                groups=segment_count,
                local_size=_LOCAL_SIZE,
            )  # fmt: skip


class GLCompactBoxes(Execution):
    """Maps the selected indices and the prefix sum of their counts to `total_count` rows of (image, class, box)."""

    input_count = 2

    def __init__(self, backend: Runtime, total_count: int) -> None:
        super().__init__(backend)
        self._total_count = total_count

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return [TensorSpec((self._total_count, 3), INT64)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (selected, ends), (y,) = inputs, outputs
        _, class_count, capacity = selected.shape
        self.dispatch(
            "image/non_max_suppression_indices.comp",
            reads={"selected": selected, "ends": ends},
            writes={"y": y},
            params={"segment_count": ends.size, "class_count": Divisor(class_count), "capacity": capacity},
            threads=self._total_count,
        )


def _get_boxes_per_dispatch(device: Device, box_count: int) -> int:
    if not device.loop_limit:
        return box_count
    boxes_per_invocation = ceil_div(box_count, _LOCAL_SIZE)
    check_loop_limit(device, boxes_per_invocation, 2 * _CHUNK_SIZE, f"groups of {_LOCAL_SIZE} boxes")
    iterations_per_chunk = (boxes_per_invocation + 2) * (_CHUNK_SIZE + 4)
    return _CHUNK_SIZE * (device.loop_limit // iterations_per_chunk)
