"""ConstantOfShape."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glbackend.core.arguments import to_scalar, to_shape
from glbackend.core.tensor import Tensor
from glbackend.executions.indexing.range import GLRange
from glbackend.ops.registry import MAX_HOST_ELEMENTS, OpDef, register_op
from glbackend.ops.strided.shape import infer_list_length
from glbackend.runtime.recorder import Recorder

_DEFAULT_VALUE = np.zeros(1, np.float32)


def lower_constant_of_shape(recorder: Recorder, shape: ArrayLike, *, value: ArrayLike = _DEFAULT_VALUE) -> Tensor:
    return recorder.apply(GLRange(recorder.backend, to_shape(shape), to_scalar("value", value)))


def evaluate_constant_of_shape(shape: ArrayLike, *, value: ArrayLike = _DEFAULT_VALUE) -> NDArray[Any] | None:
    sizes = to_shape(shape)
    return np.full(sizes, to_scalar("value", value)) if math.prod(sizes) <= MAX_HOST_ELEMENTS else None


register_op(
    OpDef(
        "ConstantOfShape",
        lower=lower_constant_of_shape,
        evaluate=evaluate_constant_of_shape,
        static_inputs=("shape",),
        dtype=lambda node: np.asarray(node.attributes.get("value", _DEFAULT_VALUE)).dtype,
        rank=lambda node: infer_list_length(node, 0, "shape"),
    )
)
