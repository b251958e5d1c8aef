"""What the fused convolutions share: the description of one convolution, and the base class for a pair of them."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glbackend.core.spec import FLOAT16, FLOAT32, DType, Shape, TensorSpec
from glbackend.core.symbolic.values import cache_concrete_calls
from glbackend.core.tensor import Tensor
from glbackend.errors import UnsupportedError
from glbackend.executions.elementwise.codegen import GeneratedCode, generate_functions
from glbackend.executions.elementwise.elementwise import infer_result_spec
from glbackend.executions.elementwise.expression import Expression, make_inputs
from glbackend.executions.gemm.epilogue import IDENTITY
from glbackend.executions.window import Window, WindowOptions
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime

_SUPPORTED_DTYPES = {FLOAT16, FLOAT32}


class ConvSpec(NamedTuple):
    """A convolution with prepacked weights, apart from its input and its tensors' data."""

    weight_shape: Shape  # before packing
    weight_dtype: DType
    bias: TensorSpec | None
    group: int
    options: WindowOptions
    epilogue: Expression | None  # applied after the bias

    def resolve_window(self, x: TensorSpec) -> Window:
        return self.options.resolve_window(x.shape[2:], self.weight_shape[2:])

    def get_accumulator_dtype(self, x: TensorSpec) -> DType:
        return x.dtype if self.bias is None else np.promote_types(x.dtype, self.bias.dtype)


@cache_concrete_calls(256)  # asked for the support check, the output spec and the dispatch
def infer_fusible_output(conv: ConvSpec, x: TensorSpec, operand: TensorSpec | None = None) -> TensorSpec | None:
    """Return the channels-last output of `conv`, or None if the fused kernels do not support it.

    They need a valid, non-empty convolution of float16 or float32, whose epilogue broadcasts to no other shape than
    that of its `operand`.
    """
    filter_count, channel_count, *kernel = conv.weight_shape
    if (
        not _SUPPORTED_DTYPES.issuperset([x.dtype, conv.weight_dtype, (conv.bias or x).dtype])
        or (x.dtype != conv.weight_dtype and conv.epilogue is None)
        or not (x.size and filter_count)
        or (len(x.shape), x.shape[1:2]) != (2 + len(kernel), (channel_count * conv.group,))
        or (conv.bias is not None and conv.bias != TensorSpec((filter_count,), conv.bias.dtype))
    ):
        return None
    sums = TensorSpec((x.shape[0], filter_count, *conv.resolve_window(x).output), conv.get_accumulator_dtype(x))
    y = infer_result_spec(conv.epilogue or IDENTITY, [sums, operand] if operand else [sums])
    return y.to_channels_last() if y.shape == (operand or sums).shape and y.dtype in _SUPPORTED_DTYPES else None


class ConvPairExecution(Execution):
    """Two fused convolutions. The inputs are x, both packed weights, and then those biases that the specs name."""

    any_layout = True

    def __init__(self, backend: Runtime, first: ConvSpec, second: ConvSpec) -> None:
        super().__init__(backend)
        self.first, self.second = first, second

    @abstractmethod
    def infer_specs(self, x: TensorSpec) -> tuple[TensorSpec, TensorSpec] | None:
        """Return the outputs of the first and the second convolution, or None if the kernels do not support `x`."""

    @abstractmethod
    def dispatch_kernels(
        self, x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], y: Tensor, activations: GeneratedCode
    ) -> None:
        """Record the dispatches for channels-last `x` and `y`. `activations` is for conv/activations.glsl."""

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return [self._require_specs(inputs[0])[1]]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        x, weights, given_biases, (y,) = inputs[0], inputs[1:3], iter(inputs[3:]), outputs
        intermediate, native_spec = self._require_specs(x.spec)
        biases = [
            self.constant(np.zeros(conv.weight_shape[0], FLOAT32)) if conv.bias is None else next(given_biases)
            for conv in (self.first, self.second)
        ]
        result = y if y.spec == native_spec else self.scratch(native_spec)
        activations = self._generate_activations(x.spec, intermediate)
        self.dispatch_kernels(self.convert(x, x.spec.to_channels_last()), weights, biases, result, activations)
        if result is not y:
            self.copy(result, y)

    def _require_specs(self, x: TensorSpec) -> tuple[TensorSpec, TensorSpec]:
        if (specs := self.infer_specs(x)) is None:
            raise UnsupportedError(f"{type(self).__name__} does not support these convolutions of {x}")
        return specs

    def _generate_activations(self, x: TensorSpec, intermediate: TensorSpec) -> GeneratedCode:
        """Generate both epilogues. The second may have x as its operand."""
        inputs = make_inputs(3)
        expressions = {
            "first": (self.first.epilogue or IDENTITY).substitute(inputs[:1]),
            "second": (self.second.epilogue or IDENTITY).substitute(inputs[1:]),
        }
        dtypes = [self.first.get_accumulator_dtype(x), self.second.get_accumulator_dtype(intermediate), x.dtype]
        return generate_functions(expressions, dtypes, self.backend.device)
