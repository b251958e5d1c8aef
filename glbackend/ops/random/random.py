"""RandomUniform and RandomNormal, and their Like forms, which take the shape and dtype from an input."""

from collections.abc import Callable, Sequence

from glbackend.core.spec import FLOAT32, DType, TensorSpec, make_spec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.random.random import GLRandomNormal, GLRandomUniform
from glbackend.ir.graph import Node
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import attribute_dtype, input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def _infer_spec(like: Tensor | None, shape: Sequence[int] | None, dtype: DType | None) -> TensorSpec:
    if like is not None:
        return TensorSpec(like.shape, dtype or like.dtype)
    if shape is None:
        raise InvalidArgumentError("the required attribute 'shape' is missing")
    return make_spec(shape, dtype or FLOAT32, "buffer", None, None)


def lower_random_uniform(
    recorder: Recorder,
    like: Tensor | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: DType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    spec = _infer_spec(like, shape, dtype)
    return recorder.apply(GLRandomUniform(recorder.backend, spec.shape, spec.dtype, seed, low, high))


def lower_random_normal(
    recorder: Recorder,
    like: Tensor | None = None,
    *,
    shape: Sequence[int] | None = None,
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    spec = _infer_spec(like, shape, dtype)
    return recorder.apply(GLRandomNormal(recorder.backend, spec.shape, spec.dtype, seed, mean, scale))


def _infer_rank(node: Node) -> int | None:
    return len(node.attributes["shape"]) if "shape" in node.attributes else None


_PROPERTIES = OpProperty.ANY_LAYOUT | OpProperty.NONDETERMINISTIC
_LOWERINGS: dict[str, Callable[..., Tensor]] = {
    "RandomUniform": lower_random_uniform,
    "RandomNormal": lower_random_normal,
}
for _name, _lower in _LOWERINGS.items():
    register_op(
        OpDef(_name, lower=_lower, dtype=attribute_dtype("dtype", FLOAT32), rank=_infer_rank, properties=_PROPERTIES)
    )
    register_op(
        OpDef(
            f"{_name}Like",
            lower=_lower,
            dtype=attribute_dtype("dtype", input_dtype()),
            rank=input_rank(),
            properties=_PROPERTIES,
        )
    )
