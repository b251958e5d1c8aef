"""The attributes of a Conv node that a fused operator has absorbed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from glbackend.core.arguments import freeze_sequence
from glbackend.core.spec import Shape
from glbackend.core.tensor import Tensor
from glbackend.executions.conv.fused_conv import ConvSpec
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.window import WindowOptions
from glbackend.ops.conv.conv import check_kernel_shape, lower_conv
from glbackend.runtime.recorder import Recorder


def split_parameters[Item](parameters: Sequence[Item]) -> tuple[Item, Item | None]:
    """Return the weights and the bias, if any, in a fused node's input group."""
    return parameters[0], parameters[1] if len(parameters) > 1 else None


class ConvAttributes(NamedTuple):
    weight_shape: Shape = ()  # empty unless the weights are packed
    group: int = 1
    kernel_shape: Shape | None = None
    strides: Shape | None = None
    pads: Shape | None = None
    dilations: Shape | None = None
    auto_pad: str = "NOTSET"
    epilogue: Expression | None = None

    @classmethod
    def from_mapping(cls, attributes: Mapping[str, Any]) -> "ConvAttributes":
        """Read the attributes of a Conv node."""
        return cls(**{name: freeze_sequence(attributes[name]) for name in cls._fields if name in attributes})

    @property
    def is_pointwise(self) -> bool:
        factors = (*self.weight_shape[2:], *(self.strides or ()), self.group)
        return len(self.weight_shape) > 2 and set(factors) == {1} and not any(self.pads or ())

    def make_spec(self, weights: Tensor, bias: Tensor | None) -> ConvSpec:
        check_kernel_shape(self.kernel_shape, self.weight_shape)
        options = WindowOptions(self.strides, self.pads, self.dilations, self.auto_pad)
        bias_spec = None if bias is None else bias.spec
        return ConvSpec(self.weight_shape, weights.dtype, bias_spec, self.group, options, self.epilogue)

    def lower_unfused(
        self, recorder: Recorder, x: Tensor, weights: Tensor, bias: Tensor | None, *operands: Tensor
    ) -> Tensor:
        """Record the convolution by itself."""
        return lower_conv(recorder, x, weights, bias, **self._asdict(), epilogue_operands=operands, channels_last=True)
