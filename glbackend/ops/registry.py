"""The operator registry: one `OpDef` holds all that the compiler and the executor know about an operator.

An operator's functions take the node's inputs as positional parameters (None where one is omitted), and its attributes
and named input groups as keywords. An attribute that became an input in a later opset fills the same parameter.
Parameters named `opset` and `output_count` receive the node's opset version and its number of outputs.
"""

import enum
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from glbackend.core.spec import DType
from glbackend.core.tensor import Tensor
from glbackend.ir.graph import INPUT_GROUPS, Node, TensorData, split_input_groups
from glbackend.runtime.recorder import Recorder

MAX_HOST_ELEMENTS = 1024  # larger tensors are data, not shapes, and are never computed on the host during a run
LATEST_OPSET = 1000
_IMPLICIT_ATTRIBUTES = {"opset": LATEST_OPSET, "output_count": 1}

# A constant, or a function of the node. A list gives one result for each output; otherwise all outputs share it.
type TypeRule[Result] = Result | list[TypeRule[Result]] | Callable[[Node], TypeRule[Result]] | None


class OpProperty(enum.Flag):
    NONE = 0
    #: `lower` accepts every storage and packing. Otherwise its inputs are converted to contiguous buffers.
    ANY_LAYOUT = enum.auto()
    #: Two runs may differ, so nodes are never folded or merged.
    NONDETERMINISTIC = enum.auto()
    #: `evaluate` reads only its input's shape, and so accepts device tensors too.
    READS_SHAPE_ONLY = enum.auto()
    #: Each output is a strided view of the first input, so a fused consumer can read through the node.
    STRIDED_VIEW = enum.auto()
    #: `evaluate` only selects elements of the first input, or for Concat of all inputs, whatever their values.
    SELECTS_ELEMENTS = enum.auto()
    #: The outputs have the first input's dtype and lie within its range, so both may be stored as float16.
    PRESERVES_RANGE = enum.auto()
    #: It sums over its first input, which must therefore stay float32.
    ACCUMULATES = enum.auto()
    #: It multiplies its first two inputs, and may take the attribute `epilogue` and the group `epilogue_operands`.
    GEMM = enum.auto()
    #: `lower` takes the attribute `epilogue` and the input group `epilogue_operands`.
    ACCEPTS_EPILOGUE = enum.auto()
    #: Its kernel reads the first input channels-last.
    READS_CHANNELS_LAST = enum.auto()
    #: Its output is left channels-last, a layout that is meant for the next node and not for the caller.
    WRITES_CHANNELS_LAST = enum.auto()
    #: Its outputs are channels-last if its inputs are.
    PRESERVES_LAYOUT = enum.auto()
    #: An eager call returns its input, and not a copy, if that already has the requested layout.
    MAY_RETURN_INPUT = enum.auto()


@dataclass(frozen=True)
class OpDef:
    """An operator. It has one of `lower`, `decompose` and `expression`, or else only `evaluate`."""

    name: str
    _: KW_ONLY
    #: `lower(recorder, *tensors, **attributes)` records executions and returns the outputs, once for each new shape.
    lower: Callable[..., Any] | None = None
    #: `decompose(builder, *values, **attributes)` emits other nodes in its place, and returns their outputs.
    decompose: Callable[..., Any] | None = None
    #: `expression(*expressions, **attributes)` returns the elementwise `Expression` that it computes, which fuses.
    expression: Callable[..., Any] | None = None
    #: `evaluate(*arrays, **attributes)` folds constants and shape arithmetic on the host; None defers to `lower`.
    evaluate: Callable[..., Any] | None = None
    #: `validate(*inputs, **attributes)` raises before lowering if an input that is still a host array is invalid.
    validate: Callable[..., Any] | None = None
    #: `check_support(attributes)` returns the reason why a node with these attributes cannot run, or None.
    check_support: Callable[[Mapping[str, Any]], str | None] | None = None
    #: The parameters of `lower` that determine shapes, and so arrive as NumPy arrays: inputs or input groups.
    static_inputs: tuple[str, ...] = ()
    #: The outputs' dtypes and ranks: see `ops/type_rules.py`. Decompositions and expressions need none.
    dtype: TypeRule[DType] = None
    rank: TypeRule[int] = None
    properties: OpProperty = OpProperty.NONE

    def record(
        self, recorder: Recorder, inputs: Sequence[TensorData | None], attributes: Mapping[str, Any]
    ) -> list[Tensor]:
        """Call `lower`, and return the outputs."""
        assert self.lower is not None
        if OpProperty.ANY_LAYOUT not in self.properties:
            inputs = [recorder.convert(x) if isinstance(x, Tensor) else x for x in inputs]
        return as_list(call_op_function(self.lower, (recorder, *inputs), attributes))

    def get_static_indices(self, input_count: int, attributes: Mapping[str, Any]) -> list[int]:
        """Return the indices of a node's inputs that `static_inputs` names."""
        if not self.static_inputs:
            return []
        assert self.lower is not None
        positional, groups = split_input_groups(range(input_count), attributes)
        parameters = _get_positional_parameters(self.lower)[1:]
        indices = [index for index, name in zip(positional, parameters, strict=False) if name in self.static_inputs]
        return indices + [index for name in self.static_inputs for index in groups.get(name, ())]

    def get_unsupported_reason(self, attributes: Mapping[str, Any]) -> str | None:
        """Return the reason why a node with `attributes` cannot run, or None."""
        function = self.expression or self.decompose or self.lower or self.evaluate
        accepted = function and _get_keyword_parameters(function)
        if accepted is not None and (unknown := attributes.keys() - {*accepted, *_IMPLICIT_ATTRIBUTES, INPUT_GROUPS}):
            return f"attribute {', '.join(map(repr, sorted(unknown)))}"
        return self.check_support(attributes) if self.check_support else None


OP_DEFS: dict[str, OpDef] = {}


def register_op(op_def: OpDef) -> None:
    assert op_def.name not in OP_DEFS, f"{op_def.name} is registered twice"
    OP_DEFS[op_def.name] = op_def


def call_op_function(function: Callable[..., Any], arguments: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
    """Call one of an `OpDef`'s functions. The node's inputs are the last `arguments`."""
    arguments, groups = split_input_groups(arguments, attributes)
    keywords = {**_IMPLICIT_ATTRIBUTES, **attributes, **groups}
    keywords.pop(INPUT_GROUPS, None)
    accepted = _get_keyword_parameters(function)
    for name in _IMPLICIT_ATTRIBUTES:
        if accepted is not None and name not in accepted:
            del keywords[name]
    return function(*arguments, **keywords)


def as_list(outputs: Any) -> list[Any]:
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


@functools.cache
def _get_positional_parameters(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]


@functools.cache
def _get_keyword_parameters(function: Callable[..., Any]) -> frozenset[str] | None:
    """Return None if `function` accepts any keyword."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    return frozenset(parameters)
