"""Softmax and its logarithm."""

from collections.abc import Sequence

from glbackend.core.arguments import freeze_sequence
from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.expression import make_call, make_cast_like
from glbackend.executions.normalization.normalization import Normalization, record_normalization, validate_inputs
from glbackend.executions.reduce.kernel import CENTER, VALUE, Reduction
from glbackend.executions.reduce.reduce import AxisLike, resolve_axes
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime

_SHIFTED_EXP, _IS_MAX = make_call("exp", VALUE - CENTER), make_call("equal", VALUE, CENTER)

_SOFTMAX = Normalization(
    [Reduction("max"), Reduction("sum", _SHIFTED_EXP, make_call("reciprocal", VALUE))],
    lambda x, maximum, inverse_sum: make_call("exp", x - maximum) * inverse_sum,
)
# The maxima are counted separately from the smaller terms, which a sum with 1 would round away.
_LOG_SOFTMAX = Normalization(
    [
        Reduction("max"),
        Reduction("sum", make_call("where", _IS_MAX, 0, _SHIFTED_EXP)),
        Reduction("sum", make_cast_like(_IS_MAX, VALUE), VALUE - 1),
    ],
    lambda x, maximum, smaller_sum, tie_count: (x - maximum) - make_call("log1p", smaller_sum + tie_count),
)


class GLSoftmax(Execution):
    """Computes exp(x) / sum(exp(x)), or its logarithm, for one floating-point tensor.

    The maximum is subtracted first, so large inputs do not overflow. float16 is computed in float32. The output has the
    input's shape, dtype, storage and packing.

    Args:
        backend: The backend that owns the tensors.
        axis: The axis to sum over, a sequence of axes, or None for all axes.
        log: Whether to return the logarithm of the softmax.

    Raises:
        InvalidArgumentError: Once the input is known, if it is not floating-point, or if an axis is out of range or
            repeated.
    """

    input_count = 1
    any_layout = True

    def __init__(self, backend: Runtime, axis: AxisLike = -1, *, log: bool = False) -> None:
        super().__init__(backend)
        self.axis, self.log = freeze_sequence(axis), bool(log)

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        resolve_axes(self.axis, len(x.shape))
        validate_inputs(x)
        return [x]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        record_normalization(self, _LOG_SOFTMAX if self.log else _SOFTMAX, x, resolve_axes(self.axis, x.ndim), [], y)
