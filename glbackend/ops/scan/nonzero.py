"""NonZero. Its output's shape depends on data, so one node counts and the executor reads that back for the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import BOOL, INT32, INT64
from glbackend.core.tensor import Tensor
from glbackend.executions.reduce.kernel import Reduction, reduce_tensor
from glbackend.executions.scan.nonzero import GLNonZero
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder

_COUNT_NONZERO, _LOCATE_NONZERO = "glbackend.CountNonZero", "glbackend.LocateNonZero"


def decompose_nonzero(builder: Builder, x: Value) -> Value:
    mask = builder.emit("Cast", x, to=BOOL)
    return builder.emit(_LOCATE_NONZERO, mask, builder.emit(_COUNT_NONZERO, mask))


def lower_count_nonzero(recorder: Recorder, mask: Tensor) -> Tensor:
    return reduce_tensor(recorder, Reduction("sum"), mask, range(mask.ndim), keepdims=False, dtype=INT32)


def evaluate_count_nonzero(mask: NDArray[Any]) -> NDArray[Any]:
    return np.array(np.count_nonzero(mask), INT32)


def lower_locate_nonzero(recorder: Recorder, mask: Tensor, count: NDArray[Any]) -> Tensor:
    return recorder.apply(GLNonZero(recorder.backend, count.item()), mask)


def evaluate_locate_nonzero(mask: NDArray[Any], count: NDArray[Any]) -> NDArray[Any]:
    return np.argwhere(mask).T.astype(INT64)


register_op(OpDef("NonZero", decompose=decompose_nonzero))
register_op(
    OpDef(
        _COUNT_NONZERO,
        lower=lower_count_nonzero,
        evaluate=evaluate_count_nonzero,
        dtype=INT32,
        rank=0,
        properties=OpProperty.ANY_LAYOUT,
    )
)
register_op(
    OpDef(
        _LOCATE_NONZERO,
        lower=lower_locate_nonzero,
        evaluate=evaluate_locate_nonzero,
        static_inputs=("count",),
        dtype=INT64,
        rank=2,
    )
)
