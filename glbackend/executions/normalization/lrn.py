"""Local response normalisation."""

import math
from collections.abc import Sequence

from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.codegen import generate_functions
from glbackend.executions.elementwise.expression import make_call, make_inputs
from glbackend.executions.loop_limit import check_loop_limit
from glbackend.executions.reduce.combine import get_accumulator_dtype
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.accessors import get_glsl_type
from glbackend.shader.params import Divisor


class GLLocalResponseNorm(Execution):
    """x / (bias + alpha / size * s) ** beta, where s is the sum of squares over a window of `size` channels."""

    input_count = 1
    any_layout = True

    def __init__(self, backend: Runtime, size: int, alpha: float, beta: float, bias: float) -> None:
        super().__init__(backend)
        if size < 1:
            raise InvalidArgumentError(f"size must be at least 1, got {size}")
        self.size, self.alpha, self.beta, self.bias = size, alpha, beta, bias

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        if len(x.shape) < 2 or x.dtype.kind != "f":
            raise InvalidArgumentError(f"the input must be floating-point and have a rank of at least 2, got {x}")
        return [x if x == x.to_channels_last() else x.to_contiguous()]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (y,) = inputs, outputs
        device, accumulator_dtype, channel_count = self.backend.device, get_accumulator_dtype(x.dtype), x.shape[1]
        check_loop_limit(device, min(self.size, channel_count) + 3, 4, "iterations over a window of channels")
        (spec,) = self.output_specs([x.spec])
        is_channels_last = spec.packing > 1
        target = y if y.spec == spec else self.scratch(spec)
        value, square_sum = make_inputs(2)
        result = value * make_call("power", self.bias + self.alpha / self.size * square_sum, -self.beta)
        code = generate_functions({"compute_result": result}, [accumulator_dtype] * 2, device)
        self.dispatch(
            "normalization/lrn.comp",
            reads={"x": self.convert(x, spec)},
            writes={"y": target},
            defines={"acc_t": get_glsl_type(accumulator_dtype)},
            params={
                **code.params,
                "element_count": spec.stored_size,
                "channel_count": channel_count,
                "channel_pitch": Divisor(spec.packing if is_channels_last else channel_count),
                "inner_size": Divisor(1 if is_channels_last else math.prod(x.shape[2:])),
                "channels_before": min(channel_count, (self.size - 1) // 2),
                "channels_after": min(channel_count, self.size // 2),
            },
            snippets={"expressions": code.text},
            threads=spec.quads,
        )
        if target is not y:
            self.copy(target, y)
