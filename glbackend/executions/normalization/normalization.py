"""Records a normalisation: as one fused dispatch where that is faster, otherwise as reductions and an expression."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from glbackend.core.spec import FLOAT32, DType, TensorSpec, broadcast_shapes
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.codegen import generate_functions
from glbackend.executions.elementwise.elementwise import GLElementwise
from glbackend.executions.elementwise.expression import Expression, make_cast, make_inputs
from glbackend.executions.normalization.schedule import RowSchedule, choose_row_schedule
from glbackend.executions.reduce.combine import get_accumulator_dtype
from glbackend.executions.reduce.kernel import Reduction, reduce_tensor
from glbackend.runtime.recorder import Recorder
from glbackend.shader.params import Divisor
from glbackend.shader.source import instantiate_template


class Normalization(NamedTuple):
    """`make_result(x, *statistics, *operands)` gives each element. The first statistic is the later ones' `CENTER`."""

    statistics: Sequence[Reduction]  # up to three
    make_result: Callable[..., Expression]
    min_compute_dtype: DType | None = None  # the arithmetic is also at least as wide as the input and as float32

    def get_compute_dtype(self, input_dtype: DType) -> DType:
        candidates = get_accumulator_dtype(input_dtype), self.min_compute_dtype or input_dtype
        return max(candidates, key=lambda dtype: dtype.itemsize)


def validate_inputs(x: TensorSpec, *operands: TensorSpec) -> None:
    """Raise unless `x` is floating-point and each of `operands` broadcasts to it."""
    if x.dtype.kind != "f":
        raise InvalidArgumentError(f"the input must have a floating-point dtype, got {x.dtype}")
    for operand in operands:
        if broadcast_shapes(x.shape, operand.shape) != x.shape:
            raise InvalidArgumentError(
                f"scale and bias must broadcast to the input's shape {list(x.shape)}, got {list(operand.shape)}"
            )


def normalize_tensor(recorder: Recorder, normalization: Normalization, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Normalise `x`, with no operands, into a new tensor of the same spec, and return that tensor."""
    validate_inputs(x.spec)
    y = recorder.scratch(x.spec)
    record_normalization(recorder, normalization, x, axes, [], y)
    return y


def record_normalization(
    recorder: Recorder,
    normalization: Normalization,
    x: Tensor,
    axes: Sequence[int],
    operands: Sequence[Tensor],
    y: Tensor,
) -> None:
    """Normalise `x` over `axes` into `y`. The inputs, with up to two `operands`, must pass `validate_inputs`."""
    if normalization.get_compute_dtype(x.dtype) == FLOAT32:
        native_spec = x.spec._replace(dtype=y.dtype)
        target = y if y.spec == native_spec else recorder.scratch(native_spec)
        if schedule := choose_row_schedule(recorder, x, axes, operands, target):
            _record_fused_normalization(recorder, normalization, schedule, x, operands, target)
            if target is not y:
                recorder.copy(target, y)
            return
    record_unfused_normalization(recorder, normalization, x, axes, operands, y)


def record_unfused_normalization(
    recorder: Recorder,
    normalization: Normalization,
    x: Tensor,
    axes: Sequence[int],
    operands: Sequence[Tensor],
    y: Tensor,
) -> list[Tensor]:
    """Like `record_normalization`, with a reduction for each statistic. Return the statistics."""
    compute_dtype = normalization.get_compute_dtype(x.dtype)
    statistics: list[Tensor] = []
    for reduction in normalization.statistics:
        center = statistics[0] if statistics else None
        statistics.append(reduce_tensor(recorder, reduction, x, axes, dtype=compute_dtype, center=center))
    inputs = [x, *statistics, *operands]
    result = make_cast(normalization.make_result(*make_inputs(len(inputs))), y.dtype)
    recorder.apply_all(GLElementwise(recorder.backend, result), inputs, [y])
    return statistics


def _record_fused_normalization(
    recorder: Recorder,
    normalization: Normalization,
    schedule: RowSchedule,
    x: Tensor,
    operands: Sequence[Tensor],
    y: Tensor,
) -> None:
    device, statistic_count = recorder.backend.device, len(normalization.statistics)
    inputs = make_inputs(6)  # the element, three statistics and two operands
    result = normalization.make_result(*inputs[: 1 + statistic_count], *inputs[4 : 4 + len(operands)])
    expressions = {"compute_result": result}
    for index, reduction in enumerate(normalization.statistics):
        expressions |= {f"{name}{index}": function for name, function in reduction.get_expressions(FLOAT32).items()}
    code = generate_functions(expressions, [FLOAT32] * len(inputs), device)
    recorder.dispatch(
        "normalization/normalization.comp",
        reads={"x": x, **dict(zip(("scale", "bias"), map(recorder.convert, operands), strict=False))},
        writes={"y": y},
        defines={
            "VECTOR_WIDTH": schedule.vector_width,
            "ITEMS_PER_THREAD": schedule.items_per_thread,
            "STATISTIC_COUNT": statistic_count,
            "OPERAND_COUNT": len(operands),
            "SINGLE_LANE": device.software,
            "VECTORIZED_OPERANDS": schedule.vector_width == 4 and schedule.operand_repeat_count == 1,
            "STRIDED": schedule.item_stride > 1,
            "PADDED": schedule.row_pitch > schedule.row_length,
        },
        params={
            **code.params,
            **schedule.thread_groups.get_params(),
            "row_count": schedule.row_count,
            "row_length": schedule.row_length,
            "row_pitch": schedule.row_pitch,
            "item_stride": Divisor(schedule.item_stride),
            "operand_repeat_count": Divisor(schedule.operand_repeat_count),
            "operand_size": Divisor(operands[0].size if operands else 1),
        },
        snippets={"expressions": code.text, "statistics": _generate_statistic_functions(statistic_count)},
        groups=schedule.thread_groups.count_workgroups(schedule.row_count),
        local_size=schedule.thread_groups.local_size,
    )


@functools.cache
def _generate_statistic_functions(count: int) -> str:
    return "".join(instantiate_template("normalization/statistic.glsl", n=index) for index in range(count))
