"""Bernoulli, as a comparison with uniform random numbers."""

from glbackend.core.spec import FLOAT32, DType
from glbackend.executions.elementwise.expression import make_cast, make_cast_like, make_inputs
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.registry import OpDef, register_op


def decompose_bernoulli(builder: Builder, x: Value, *, dtype: DType | None = None, seed: float | None = None) -> Value:
    probability, uniform = make_inputs(2)
    is_success = uniform < probability
    sample = make_cast_like(is_success, probability) if dtype is None else make_cast(is_success, dtype)
    noise = builder.emit("RandomUniformLike", x, dtype=FLOAT32, seed=seed)
    return builder.emit(ELEMENTWISE, x, noise, expression=sample)


register_op(OpDef("Bernoulli", decompose=decompose_bernoulli))
