"""BatchNormalization, where it could not be folded into a convolution."""

from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.executions.elementwise.expression import Expression, make_call, make_cast, make_cast_like, make_inputs
from glbackend.executions.normalization.layer_norm import make_moment_reductions
from glbackend.executions.normalization.normalization import (
    Normalization,
    record_unfused_normalization,
    validate_inputs,
)
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder

_TRAINING_MODE_OPSET = 14  # in earlier opsets, further outputs select training mode


def lower_batch_norm(
    recorder: Recorder,
    x: Tensor,
    *parameters: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    opset: int,
    output_count: int,
) -> list[Tensor]:
    """`parameters` are the scale, the bias, the running mean and the running variance."""
    if x.ndim == 0:
        raise InvalidArgumentError(f"the input must have a batch axis, got {x.spec}")
    shape = (x.shape[1:2] or (1,)) if spatial else x.shape[1:]
    if [parameter.shape for parameter in parameters] != [shape] * 4:
        raise InvalidArgumentError(
            f"scale, bias, mean and variance must have shape {list(shape)} for an input of shape {list(x.shape)}, "
            f"got {[list(parameter.shape) for parameter in parameters]}"
        )
    broadcast_shape = (*shape, *[1] * (x.ndim - 1 - len(shape)))
    scale, bias, *running = (recorder.reshape(parameter, *broadcast_shape) for parameter in parameters)

    def make_result(
        value: Expression, mean: Expression, variance: Expression, scale: Expression, bias: Expression
    ) -> Expression:
        return make_cast_like((value - mean) * (scale * make_call("rsqrt", variance + epsilon)) + bias, value)

    if not training_mode and output_count == 1:
        return [apply_expression(recorder, x, *running, scale, bias, expression=make_result(*make_inputs(5)))]
    if not training_mode and opset >= _TRAINING_MODE_OPSET:
        raise InvalidArgumentError(f"with training_mode=0 the node must have 1 output, got {output_count}")
    validate_inputs(x.spec)
    axes, y = [0, *range(1 + len(shape), x.ndim)], recorder.scratch(x.spec)
    normalization = Normalization(make_moment_reductions(x, axes), make_result)
    moments = record_unfused_normalization(recorder, normalization, x, axes, [scale, bias], y)
    moments = [recorder.reshape(moment, *shape) for moment in moments]
    old, new = make_inputs(2)
    moving_average = make_cast_like(old * momentum + new * (1 - momentum), old)
    updated = [
        apply_expression(recorder, *pair, expression=moving_average)
        for pair in zip(parameters[2:], moments, strict=True)
    ]
    saved = [
        apply_expression(recorder, moment, expression=make_cast(old, x.dtype))
        for moment in moments[: max(0, output_count - 3)]
    ]
    return [y, *updated, *saved]


register_op(
    OpDef(
        "BatchNormalization",
        lower=lower_batch_norm,
        dtype=[input_dtype(), input_dtype(3), input_dtype(4), input_dtype(), input_dtype()],
        rank=[input_rank(), *[input_rank(3)] * 4],
        properties=OpProperty.ANY_LAYOUT | OpProperty.ACCUMULATES,
    )
)
