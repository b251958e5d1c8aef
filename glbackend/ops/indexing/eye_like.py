"""EyeLike."""

import numpy as np

from glbackend.core.spec import DType
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.indexing.trilu import GLTrilu
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import attribute_dtype, input_dtype
from glbackend.runtime.recorder import Recorder


def lower_eye_like(recorder: Recorder, x: Tensor, *, dtype: DType | None = None, k: int = 0) -> Tensor:
    if x.ndim != 2:
        raise InvalidArgumentError(f"x must have rank 2, but has shape {list(x.shape)}")
    one = recorder.constant(np.ones((), x.dtype if dtype is None else dtype))
    return recorder.apply(GLTrilu(recorder.backend, x.shape, k, k), one)


register_op(
    OpDef(
        "EyeLike",
        lower=lower_eye_like,
        dtype=attribute_dtype("dtype", input_dtype()),
        rank=2,
        properties=OpProperty.ANY_LAYOUT,
    )
)
