"""The quantisation parameters for the range that a tensor has at run time."""

from collections.abc import Sequence

import numpy as np

from glbackend.core.integer_math import ceil_div
from glbackend.core.spec import FLOAT32, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.codegen import generate_functions
from glbackend.executions.elementwise.expression import make_call, make_inputs
from glbackend.executions.quantized.quantize_linear import UINT8, make_quantize_expression
from glbackend.runtime.execution import Execution

_LOW, _HIGH = make_inputs(2)
_SCALE = make_call("where", make_call("equal", _LOW, _HIGH), 1, (_HIGH - _LOW) / 255)
_EXPRESSIONS = {
    "compute_scale": _SCALE,
    "compute_zero_point": make_quantize_expression(FLOAT32, None).substitute([-_LOW, _SCALE]),
}


class GLQuantizationParameters(Execution):
    """The scale and the zero point that map the range of x to uint8, in one dispatch."""

    input_count = 1
    any_layout = True  # the range includes zero, so padding lanes do not change it

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        (x,) = inputs
        if x.dtype != FLOAT32:
            raise InvalidArgumentError(f"x must be float32, got {x.dtype}")
        return [TensorSpec((), FLOAT32), TensorSpec((), UINT8)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (x,), (scale, zero_point) = inputs, outputs
        device, vec4_count = self.backend.device, max(1, x.spec.quads)
        local_size = 16 if device.software else 256
        iteration_count = 64 if device.software else 8 if vec4_count > 2**14 * device.compute_unit_count else 1
        code = generate_functions(_EXPRESSIONS, [FLOAT32, FLOAT32], device)
        self.dispatch(
            "quantized/dynamic_quantize_linear.comp",
            reads={"x": x},
            writes={"scale": scale, "zero_point": zero_point, "state": self.constant(np.zeros(3, np.uint32))},
            defines={"ITERATIONS": iteration_count},
            params={**code.params, "size": x.spec.stored_size, "last_vec4": vec4_count - 1},
            snippets={"expressions": code.text},
            groups=ceil_div(vec4_count, 4 * iteration_count * local_size),
            local_size=local_size,
        )
