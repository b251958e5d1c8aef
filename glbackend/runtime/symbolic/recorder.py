"""Records a function as a sequence of steps, whose sizes are formulas of the function's own."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from glbackend.core.lru_cache import LRUCache
from glbackend.core.spec import TensorSpec
from glbackend.core.symbolic.table import SymbolTable
from glbackend.core.symbolic.values import SymbolicInt, get_value, make_atom, make_formula_key
from glbackend.core.tensor import Tensor
from glbackend.gl.memory import Allocation
from glbackend.runtime.recorder import Recorder, StepBody
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.symbolic.operands import join_operands, split_operands
from glbackend.runtime.symbolic.step import IntegerSource, StepFunction
from glbackend.runtime.symbolic.variant import Interface

_PLACEHOLDER_BYTES = 1  # an empty range would overlap nothing, and so have no hazards


class StepCall(NamedTuple):
    """A step function with its symbolic arguments. Structurally identical layers share one."""

    function: StepFunction
    arguments: tuple[int, ...]
    result: Any  # symbolic
    interface: Interface
    output_specs: list[TensorSpec]


class Step(NamedTuple):
    call: StepCall
    inputs: list[Allocation]
    outputs: list[Allocation]  # those that it allocates, as placeholders
    label: str
    guard_count: int  # the step is valid once this many of the table's guards hold


class StepRecorder(Recorder):
    """Takes only `record_step`. `functions` keeps the variants, which outlive any one recording."""

    def __init__(
        self, backend: Runtime, has_dynamic_shapes: bool, table: SymbolTable, functions: LRUCache[StepFunction]
    ) -> None:
        super().__init__(backend, has_dynamic_shapes)
        self.table, self._functions = table, functions
        self.steps: list[Step] = []
        self._calls: dict[Hashable, StepCall] = {}

    def make_placeholder(self, spec: TensorSpec) -> Tensor:
        return Tensor(self.backend, spec, Allocation(_PLACEHOLDER_BYTES))

    def record_step(self, key: Hashable, body: StepBody, operands: Sequence[Any], label: str = "") -> list[Tensor]:
        structure, integers = split_operands(operands)
        formulas = tuple(map(make_formula_key, integers))
        symbols = {formula: x for formula, x in zip(formulas, integers, strict=True) if isinstance(x, SymbolicInt)}
        if (call := self._calls.get((key, structure, formulas))) is None:
            indices = {formula: (index,) for index, formula in enumerate(symbols)}
            sources: tuple[IntegerSource, ...] = tuple(map(indices.get, formulas, integers))
            function = self._functions.get_or_create(
                (key, structure, sources),
                lambda: StepFunction(self.backend, body, structure, sources, self.has_dynamic_shapes),
            )
            call = self._calls[key, structure, formulas] = self._record_call(function, tuple(symbols.values()))
        inputs = [x.allocation for x in operands if isinstance(x, Tensor)]
        owned_outputs = [Allocation(_PLACEHOLDER_BYTES) for _ in range(call.interface.owned_count)]
        self.steps.append(Step(call, inputs, owned_outputs, label, len(self.table.guards)))
        allocations = [*inputs, *owned_outputs, *call.interface.constants]
        pairs = zip(call.output_specs, call.interface.output_indices, strict=True)
        return [Tensor(self.backend, spec, allocations[index]) for spec, index in pairs]

    def _record_call(self, function: StepFunction, arguments: tuple[int, ...]) -> StepCall:
        values = get_value(arguments)
        result = function.evaluate(*values)
        (interface, *integers), variant, *_ = result
        if arguments:
            template = "{}(" + ", ".join(["{}"] * len(arguments)) + ")"
            result = make_atom(self.table, result, template, (function.evaluate, *arguments))
            header = result[0]
            integers = [
                header[index] if source is None else arguments[source[0]] if isinstance(source, tuple) else source
                for index, source in enumerate(function.infer_output_sources(values, header.value, variant), 1)
            ]
            self.table.guard_value(header.atom, (interface, *integers))
        outputs = join_operands(interface.outputs, integers, self.make_placeholder)
        return StepCall(function, arguments, result, interface, [y.spec for y in outputs])
