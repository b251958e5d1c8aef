"""Concat."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.tensor import Tensor
from glbackend.executions.strided.concat import GLConcat, infer_concat_shape
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OpDef, OpProperty, register_op
from glbackend.runtime.recorder import Recorder


def lower_concat(recorder: Recorder, *inputs: Tensor, axis: int = 1) -> Tensor:
    return recorder.apply(GLConcat(recorder.backend, axis), *inputs)


def evaluate_concat(*inputs: NDArray[Any], axis: int = 1) -> NDArray[Any] | None:
    axis, shape = infer_concat_shape(inputs, axis)
    if math.prod(shape) > MAX_HOST_ELEMENTS:
        return None
    return np.concatenate([x for x in inputs if x.size], axis) if all(shape) else np.empty(shape, inputs[0].dtype)


register_op(
    OpDef(
        "Concat",
        lower=lower_concat,
        evaluate=evaluate_concat,
        dtype=lambda node: next((x.dtype for x in node.inputs if x and x.dtype is not None), None),
        rank=lambda node: next((x.rank for x in node.inputs if x and x.rank is not None), None),
        properties=OpProperty.ANY_LAYOUT | OpProperty.SELECTS_ELEMENTS | OpProperty.PRESERVES_LAYOUT,
    )
)
