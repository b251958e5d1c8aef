"""MeanVarianceNormalization."""

from collections.abc import Sequence

from glbackend.core.arguments import normalize_axes
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.expression import make_call
from glbackend.executions.normalization.layer_norm import make_moment_reductions
from glbackend.executions.normalization.normalization import Normalization, normalize_tensor
from glbackend.executions.reduce.kernel import VALUE
from glbackend.ops.registry import OpDef, OpProperty, register_op
from glbackend.ops.type_rules import input_dtype, input_rank
from glbackend.runtime.recorder import Recorder


def lower_mean_variance_norm(
    recorder: Recorder, x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    axes = normalize_axes(axes, x.ndim) or range(x.ndim)
    statistics = make_moment_reductions(x, axes, make_call("sqrt", VALUE) + epsilon)
    return normalize_tensor(recorder, Normalization(statistics, lambda value, mean, std: (value - mean) / std), x, axes)


register_op(
    OpDef(
        "MeanVarianceNormalization",
        lower=lower_mean_variance_norm,
        dtype=input_dtype(),
        rank=input_rank(),
        properties=OpProperty.ANY_LAYOUT,
    )
)
