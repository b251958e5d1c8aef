"""Multinomial, by the Gumbel-max method."""

import numpy as np

from glbackend.core.spec import FLOAT32, INT32, DType
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.elementwise.expression import make_call, make_inputs
from glbackend.executions.random.random import GLRandomUniform
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype
from glbackend.runtime.recorder import Recorder

_GUMBEL_SCORES = "glbackend.GumbelScores"


def decompose_multinomial(
    builder: Builder, x: Value, *, dtype: DType | None = None, sample_size: int = 1, seed: float | None = None
) -> Value:
    scores = builder.emit(_GUMBEL_SCORES, x, sample_size=sample_size, seed=seed)
    return builder.emit("Cast", builder.emit("ArgMax", scores, axis=2, keepdims=0), to=dtype or INT32)


def lower_gumbel_scores(recorder: Recorder, x: Tensor, *, sample_size: int, seed: float | None) -> Tensor:
    """Return the logits `x` plus Gumbel noise, as [batch, sample, class]. Their argmax is distributed as softmax(x)."""
    if x.ndim != 2 or not x.shape[1]:
        raise InvalidArgumentError(f"the input must have shape [batch, classes] with classes > 0, got {list(x.shape)}")
    if sample_size < 1:
        raise InvalidArgumentError(f"sample_size must be at least 1, got {sample_size}")
    batch_size, class_count = x.shape
    noise = recorder.apply(GLRandomUniform(recorder.backend, (batch_size, sample_size, class_count), FLOAT32, seed))
    logit, uniform = make_inputs(2)
    score = logit - make_call("log", -make_call("log", uniform))
    return apply_expression(recorder, x.view_with_shape(batch_size, 1, class_count), noise, expression=score)


def _infer_scores_dtype(node: Node) -> DType | None:
    dtype = input_dtype()(node)
    return None if dtype is None else np.result_type(dtype, FLOAT32)


register_op(OpDef("Multinomial", decompose=decompose_multinomial))
register_op(
    OpDef(
        _GUMBEL_SCORES,
        lower=lower_gumbel_scores,
        dtype=_infer_scores_dtype,
        rank=3,
        properties=OpProperty.NONDETERMINISTIC,
    )
)
