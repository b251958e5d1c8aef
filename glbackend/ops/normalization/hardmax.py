"""Hardmax: a one-hot encoding of the first maximum."""

import math

from glbackend.core.spec import INT32
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.elementwise.expression import make_call, make_cast, make_inputs
from glbackend.executions.indexing.range import record_range
from glbackend.executions.reduce.kernel import Reduction, reduce_tensor
from glbackend.ops.normalization.softmax import get_softmax_axes
from glbackend.ops.registry import OpDef, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_hardmax(recorder: Recorder, x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
    axes = get_softmax_axes(x.ndim, axis, opset)
    rows = x.view_with_shape(
        *map(math.prod, (x.shape[: axes.start], x.shape[axes.start : axes.stop], x.shape[axes.stop :]))
    )
    max_indices = reduce_tensor(recorder, Reduction("max", select_index="first"), rows, [1], dtype=INT32)
    indices = record_range(recorder, (rows.shape[1], 1), step=1)
    one_hot = make_cast(make_call("equal", *make_inputs(2)), x.dtype)
    return apply_expression(recorder, max_indices, indices, expression=one_hot).view_with_shape(*x.shape)


register_op(OpDef("Hardmax", lower=lower_hardmax, dtype=input_dtype(), rank=input_rank()))
