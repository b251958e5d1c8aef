"""Records a reduction with a fused elementwise prologue and epilogue."""

from collections.abc import Collection
from typing import NamedTuple

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import FLOAT32, FLOAT64, INT32, DType, TensorSpec
from glbackend.core.strided_view import StridedView, is_viewable_as
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.codegen import generate_functions
from glbackend.executions.elementwise.elementwise import GLElementwise, apply_expression
from glbackend.executions.elementwise.expression import Expression, make_cast, make_inputs
from glbackend.executions.reduce.axes import ReductionAxes, infer_reduced_spec, partition_axes
from glbackend.executions.reduce.combine import get_accumulator_dtype, make_combine_expressions, make_comparison
from glbackend.executions.reduce.schedule import choose_schedule
from glbackend.runtime.recorder import Recorder
from glbackend.shader.accessors import choose_access, get_glsl_type
from glbackend.shader.params import Divisor

#: The inputs of a prologue or an epilogue: an element or a total, and the element of `center` for that output.
VALUE, CENTER = make_inputs(2)


class Reduction(NamedTuple):
    """epilogue(op(prologue(x))), or with `select_index` the index of the extreme element."""

    op: str  # "sum", "prod", "max" or "min"
    prologue: Expression = VALUE
    epilogue: Expression = VALUE
    select_index: str | None = None  # makes it an arg reduction, in which the "first" or "last" of equal values wins
    dtype: DType | None = None  # of the arithmetic; by default the output's, or in an arg reduction the input's
    has_scaled_sum: bool = False  # for a float32 mean, whose epilogue is linear: see glsl/lib/scaled_sum.glsl

    @property
    def is_arg_reduction(self) -> bool:
        return self.select_index is not None

    def get_expressions(self, dtype: DType) -> dict[str, Expression]:
        """Return the functions that the shader calls, by name."""
        expressions = {**make_combine_expressions(self.op, dtype), "prologue": self.prologue, "epilogue": self.epilogue}
        if self.is_arg_reduction:
            expressions["is_more_extreme"] = make_comparison(self.op)
        return expressions


def record_reduction(
    recorder: Recorder, reduction: Reduction, x: Tensor, axes: Collection[int], y: Tensor, center: Tensor | None = None
) -> None:
    """Reduce `x` into `y`, in which `axes` have size 1 or are absent. `center` has the shape of `y`."""
    if y.size == 0:
        return
    native_spec = infer_reduced_spec(x.spec, axes, keepdims=y.ndim == x.ndim)
    if center is not None:
        center = recorder.convert(center, native_spec._replace(dtype=center.dtype, storage=center.storage))
    native_spec = native_spec._replace(dtype=y.dtype, storage=y.storage)
    target = y if _has_element_order(y, native_spec) else recorder.scratch(native_spec._replace(storage="buffer"))
    reduction = reduction._replace(dtype=reduction.dtype or (x if reduction.is_arg_reduction else y).dtype)
    if reduction.dtype == FLOAT64:
        _record_float64_reduction(recorder, reduction, x, axes, target, center)
    else:
        stored_axes = partition_axes(x.spec, axes, reduction.is_arg_reduction)
        _record_pass(recorder, reduction, {"x": x}, stored_axes, target, center)
    if target is not y:
        recorder.copy(target, y)


def reduce_tensor(
    recorder: Recorder,
    reduction: Reduction,
    x: Tensor,
    axes: Collection[int],
    *,
    keepdims: bool = True,
    dtype: DType | None = None,
    center: Tensor | None = None,
) -> Tensor:
    """Reduce `x` into a new tensor in the kernel's own layout, and return that tensor."""
    y = recorder.scratch(infer_reduced_spec(x.spec, axes, keepdims)._replace(dtype=dtype or x.dtype))
    record_reduction(recorder, reduction, x, axes, y, center)
    return y


def _has_element_order(y: Tensor, spec: TensorSpec) -> bool:
    return spec == y.spec or is_viewable_as(StridedView.from_tensor(y), spec)


def _record_float64_reduction(
    recorder: Recorder, reduction: Reduction, x: Tensor, axes: Collection[int], y: Tensor, center: Tensor | None
) -> None:
    """Record the prologue and the epilogue as separate dispatches.

    float64 functions are long series, so NVIDIA does not unroll the loops around them, and it miscompiles arrays of
    doubles in such loops.
    """
    spec = infer_reduced_spec(x.spec, axes, keepdims=True)
    centers = [] if center is None else [center.view(spec._replace(dtype=center.dtype, storage=center.storage))]
    prologue = reduction.prologue.substitute([make_cast(VALUE, FLOAT64), CENTER])
    terms = apply_expression(recorder, x, *centers, expression=prologue)
    y = y.view(spec._replace(dtype=y.dtype, storage=y.storage))
    totals = y if reduction.epilogue == VALUE else recorder.scratch(y.spec._replace(dtype=FLOAT64))
    stored_axes = partition_axes(x.spec, axes, reduction.is_arg_reduction)
    _record_pass(recorder, reduction._replace(prologue=VALUE, epilogue=VALUE), {"x": terms}, stored_axes, totals, None)
    if totals is not y:
        epilogue = GLElementwise(recorder.backend, make_cast(reduction.epilogue, y.dtype))
        recorder.apply_all(epilogue, [totals, *centers], [y])


def _record_pass(
    recorder: Recorder,
    reduction: Reduction,
    reads: dict[str, Tensor],
    axes: ReductionAxes,
    y: Tensor,
    center: Tensor | None,
    is_first_pass: bool = True,
) -> None:
    """Record one dispatch and, if it leaves partial results, the passes that combine those."""
    device, dtype, x = recorder.backend.device, reduction.dtype, reads["x"]
    assert dtype is not None
    accumulator_dtype = get_accumulator_dtype(dtype)
    has_scaled_sum = reduction.has_scaled_sum and accumulator_dtype == FLOAT32
    # Narrow elements share a word, and an image's elements share a texel.
    has_scalar_stores = y.dtype.itemsize >= 4 and choose_access("y", y, True, device).scalar_stores
    schedule = choose_schedule(axes, device, x.dtype, accumulator_dtype, reduction.is_arg_reduction, has_scalar_stores)
    chunk_count = max(1, ceil_div(axes.load_count, schedule.loads_per_chunk))
    uses_scalar_stores = schedule.outputs_per_group == 1 and (has_scalar_stores or chunk_count > 1)
    stored_count = axes.output_count if uses_scalar_stores else 4 * axes.output_vec4_count
    thread_group_count = stored_count // schedule.outputs_per_group
    workgroups_per_chunk = schedule.thread_groups.count_workgroups(thread_group_count)
    writes = {"y": y}
    if chunk_count > 1:
        partials_shape = (chunk_count, axes.output_vec4_count, 4)
        writes["y"] = recorder.scratch(partials_shape, accumulator_dtype)
        if reduction.is_arg_reduction:
            writes["y_indices"] = recorder.scratch(partials_shape, INT32)
        if has_scaled_sum:
            writes["y_scaled_sums"] = recorder.scratch(partials_shape, accumulator_dtype)
    code = generate_functions(reduction.get_expressions(dtype), [accumulator_dtype] * 2, device)
    recorder.dispatch(
        "reduce/reduce.comp",
        reads={**reads, **({} if center is None else {"center": center})},
        writes=writes,
        defines={
            **axes.get_defines(),
            "acc_t": get_glsl_type(accumulator_dtype),
            "IS_FLOAT": accumulator_dtype.kind == "f",
            "UNROLL": schedule.unroll,
            "OUTPUTS_PER_GROUP": schedule.outputs_per_group,
            "SCALAR_STORES": uses_scalar_stores,
            "SINGLE_LANE": device.software,
            "HAS_CENTER": center is not None,
            "FIRST_PASS": is_first_pass,
            "LAST_PASS": chunk_count == 1,
            "SCALED_SUM": has_scaled_sum,
            "ARG_REDUCTION": reduction.is_arg_reduction,
            "SELECT_LAST_INDEX": reduction.select_index == "last",
        },
        params={
            **axes.get_params(),
            **code.params,
            "workgroups_per_chunk": Divisor(workgroups_per_chunk),
            "loads_per_chunk": schedule.loads_per_chunk,
            **schedule.thread_groups.get_params(),
            "last_vec4_index": x.spec.quads - 1,
            "thread_group_count": thread_group_count,
        },
        snippets={"expressions": code.text},
        groups=workgroups_per_chunk * chunk_count,
        local_size=schedule.thread_groups.local_size,
    )
    if chunk_count > 1:
        partials = {name.replace("y", "x", 1): tensor for name, tensor in writes.items()}
        partials_axes = axes.make_partials_axes(chunk_count)
        _record_pass(recorder, reduction, partials, partials_axes, y, center, is_first_pass=False)
