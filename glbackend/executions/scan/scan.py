"""Prefix scans. Long rows take three phases: each chunk's total, a scan of those totals, and a scan of each chunk."""

import math
from collections.abc import Sequence

from glbackend.core.integer_math import ceil_div, minimum, next_power_of_two
from glbackend.core.spec import DType, Shape, TensorSpec, normalize_axis
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.codegen import generate_functions
from glbackend.executions.reduce.combine import get_accumulator_dtype, make_combine_expressions
from glbackend.executions.reduce.thread_groups import SINGLE_LANE_GROUPS, ThreadGroups
from glbackend.gl.device import Device
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.accessors import get_glsl_type, get_glsl_vec4_type
from glbackend.shader.params import Divisor

_LOCAL_SIZE = 256
_MAX_SINGLE_PASS_ITERATIONS = 16  # these take less time than two further dispatches
_MAX_ITERATIONS = 256


class GLScan(Execution):
    """The prefix "sum", "prod" or "logsumexp" along `axis`, with a result of `dtype` or else of the input's dtype."""

    input_count = 1

    def __init__(
        self,
        backend: Runtime,
        op: str,
        axis: int,
        *,
        dtype: DType | None = None,
        exclusive: bool = False,
        reverse: bool = False,
    ) -> None:
        super().__init__(backend)
        self.op, self.axis, self.dtype, self.exclusive, self.reverse = op, axis, dtype, exclusive, reverse

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        normalize_axis(self.axis, len(x.shape))
        return [TensorSpec(x.shape, self.dtype or x.dtype)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        if not x.size:
            return
        device, accumulator_dtype = self.backend.device, get_accumulator_dtype(y.dtype)
        outer_size, extent, inner_size = collapse_shape(x.shape, self.axis)
        thread_groups, chunk_size = _choose_schedule(device, outer_size, extent, inner_size)
        chunk_count = ceil_div(extent, chunk_size)
        thread_group_count = outer_size * chunk_count * inner_size
        code = generate_functions(make_combine_expressions(self.op, accumulator_dtype), [accumulator_dtype] * 2, device)

        def record_pass(reads: dict[str, Tensor], target: Tensor) -> None:
            self.dispatch(
                "scan/scan.comp",
                reads=reads,
                writes={"y": target},
                defines={
                    "acc_t": get_glsl_type(accumulator_dtype),
                    "acc_t4": get_glsl_vec4_type(accumulator_dtype),
                    "TOTALS_ONLY": target is not y,
                    "HAS_CARRIES": "carries" in reads,
                    "VECTORIZED": inner_size == 1 and extent % 4 == 0,
                    "SINGLE_LANE": device.software,
                },
                params={
                    **code.params,
                    **thread_groups.get_params(),
                    "extent": extent,
                    "inner_size": Divisor(inner_size),
                    "chunk_count": Divisor(chunk_count),
                    "chunk_size": chunk_size,
                    "thread_group_count": thread_group_count,
                    "exclusive": self.exclusive,
                    "reverse": self.reverse,
                },
                snippets={"expressions": code.text},
                groups=thread_groups.count_workgroups(thread_group_count),
                local_size=thread_groups.local_size,
            )

        if chunk_count == 1:
            record_pass({"x": x}, y)
        else:
            totals = self.scratch((outer_size, chunk_count, inner_size), accumulator_dtype)
            record_pass({"x": x}, totals)
            carries = self.apply(GLScan(self.backend, self.op, 1, exclusive=True), totals)
            record_pass({"x": x, "carries": carries}, y)


def collapse_shape(shape: Shape, axis: int) -> tuple[int, int, int]:
    """Return the product of the sizes before `axis`, its own size, and the product of the sizes after it."""
    axis = normalize_axis(axis, len(shape))
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _choose_schedule(device: Device, outer_size: int, extent: int, inner_size: int) -> tuple[ThreadGroups, int]:
    """Return the thread groups, and the number of elements in a chunk."""
    vec4_count = ceil_div(extent, 4)
    if device.software:
        return SINGLE_LANE_GROUPS, 4 * minimum(vec4_count, _MAX_ITERATIONS)
    interleave = minimum(next_power_of_two(inner_size), 32)
    thread_groups = ThreadGroups(
        _LOCAL_SIZE, minimum(next_power_of_two(vec4_count), _LOCAL_SIZE // interleave), interleave
    )
    iteration_count = ceil_div(vec4_count, thread_groups.size)
    workgroup_count = thread_groups.count_workgroups(outer_size * inner_size)
    if iteration_count > _MAX_SINGLE_PASS_ITERATIONS and workgroup_count <= 4 * device.compute_unit_count:
        iteration_count = ceil_div(iteration_count * workgroup_count, 16 * device.compute_unit_count)
    return thread_groups, 4 * thread_groups.size * minimum(iteration_count, _MAX_ITERATIONS)
