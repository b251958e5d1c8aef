"""ONNX's Reduce operators, and the reduction with NumPy's semantics that `functional` uses."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from glbackend.core.arguments import freeze_sequence, normalize_axes
from glbackend.core.spec import FLOAT64, DType
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.expression import make_call
from glbackend.executions.reduce.combine import get_accumulator_dtype, is_finite
from glbackend.executions.reduce.kernel import CENTER, VALUE, Reduction, reduce_tensor
from glbackend.executions.reduce.reduce import (
    AxisLike,
    GLReduce,
    get_numpy_result_dtype,
    make_mean_reduction,
    make_norm_reduction,
    resolve_axes,
)
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import get_constant_size, input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

REDUCE = "glbackend.Reduce"

type _Reducer = Callable[[Recorder, Tensor, Sequence[int], bool], Tensor]  # (recorder, x, axes, keepdims)


def _get_float_dtype(x: Tensor) -> DType:
    """Return the dtype of roots and logarithms. For integers it is float64, and the result rounds toward zero."""
    return get_accumulator_dtype(x.dtype) if x.dtype.kind == "f" else FLOAT64


def _make_reducer(reduction: Reduction, *, needs_float: bool = False) -> _Reducer:
    def apply_reduction(recorder: Recorder, x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
        typed_reduction = reduction._replace(dtype=_get_float_dtype(x)) if needs_float else reduction
        return reduce_tensor(recorder, typed_reduction, x, axes, keepdims=keepdims)

    return apply_reduction


def reduce_mean(recorder: Recorder, x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    return reduce_tensor(recorder, make_mean_reduction(x, axes, x.dtype), x, axes, keepdims=keepdims)


def _reduce_log_sum_exp(recorder: Recorder, x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    finite_max = Reduction("max", epilogue=make_call("where", is_finite(VALUE), VALUE, 0))
    shift = reduce_tensor(recorder, finite_max, x, axes, keepdims=keepdims, dtype=_get_float_dtype(x))
    total = Reduction("sum", make_call("exp", VALUE - CENTER), make_call("log", VALUE) + CENTER, dtype=shift.dtype)
    return reduce_tensor(recorder, total, x, axes, keepdims=keepdims, center=shift)


def _lower_reduce(
    reducer: _Reducer,
    recorder: Recorder,
    x: Tensor,
    axes: Sequence[int] | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    axes = normalize_axes(() if axes is None else axes, x.ndim)
    return reducer(recorder, x, axes if axes or noop_with_empty_axes else range(x.ndim), bool(keepdims))


def _infer_reduce_rank(node: Node) -> int | None:
    rank = input_rank()(node)
    if node.attributes.get("keepdims", 1):
        return rank
    if axes_input := node.get_input(1):
        axis_count = get_constant_size(axes_input)
    else:
        axis_count = 0 if (axes := node.attributes.get("axes")) is None else np.size(axes)
    if axis_count == 0 and not node.attributes.get("noop_with_empty_axes", 0):
        return 0
    return None if rank is None or axis_count is None or axis_count > rank else rank - axis_count


def _register_reduce(name: str, reducer: _Reducer, properties: OpProperty = OpProperty.NONE) -> None:
    register_op(
        OpDef(
            name,
            lower=functools.partial(_lower_reduce, reducer),
            static_inputs=("axes",),
            dtype=input_dtype(),
            rank=_infer_reduce_rank,
            properties=OpProperty.ANY_LAYOUT | properties,
        )
    )


_register_reduce("ReduceSum", _make_reducer(Reduction("sum")), OpProperty.ACCUMULATES)
_register_reduce("ReduceProd", _make_reducer(Reduction("prod")))
_register_reduce("ReduceMax", _make_reducer(Reduction("max")), OpProperty.PRESERVES_RANGE)
_register_reduce("ReduceMin", _make_reducer(Reduction("min")), OpProperty.PRESERVES_RANGE)
_register_reduce("ReduceMean", reduce_mean, OpProperty.PRESERVES_RANGE)
_register_reduce("ReduceSumSquare", _make_reducer(Reduction("sum", VALUE * VALUE)))
_register_reduce("ReduceL1", _make_reducer(make_norm_reduction(1)))
_register_reduce("ReduceL2", _make_reducer(make_norm_reduction(2), needs_float=True), OpProperty.ACCUMULATES)
_register_reduce("ReduceLogSum", _make_reducer(Reduction("sum", epilogue=make_call("log", VALUE)), needs_float=True))
_register_reduce("ReduceLogSumExp", _reduce_log_sum_exp)


def lower_numpy_reduce(
    recorder: Recorder, x: Tensor, *, op: str, axis: AxisLike = None, keepdims: bool = False
) -> Tensor:
    dtype = get_numpy_result_dtype(op, x.dtype)
    return recorder.apply(GLReduce(recorder.backend, op, axis, keepdims, None if dtype == x.dtype else dtype), x)


def _infer_numpy_reduce_dtype(node: Node) -> DType | None:
    dtype = input_dtype()(node)
    return None if dtype is None else get_numpy_result_dtype(node.attributes["op"], dtype)


def _infer_numpy_reduce_rank(node: Node) -> int | None:
    rank = input_rank()(node)
    if rank is None or node.attributes.get("keepdims"):
        return rank
    return rank - len(resolve_axes(freeze_sequence(node.attributes.get("axis")), rank))


register_op(
    OpDef(
        REDUCE,
        lower=lower_numpy_reduce,
        dtype=_infer_numpy_reduce_dtype,
        rank=_infer_numpy_reduce_rank,
        properties=OpProperty.ANY_LAYOUT,
    )
)
