"""Describes the symbolic plans that a graph would record for given feeds, for `glbackend inspect`."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from glbackend.core.symbolic.codegen import describe_guards, describe_value
from glbackend.core.symbolic.table import RangeGuard, SymbolTable
from glbackend.core.symbolic.values import SymbolicInt, add_argument, get_value
from glbackend.core.tensor import Tensor
from glbackend.executor.executor import BoundPartition, Executor
from glbackend.ir.graph import Graph, TensorData
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.symbolic.operands import TensorStructure, join_operands, split_operands
from glbackend.runtime.symbolic.recorder import StepRecorder
from glbackend.runtime.symbolic.step import SYMBOLIC_ERRORS

type SizeNames = Sequence[str | None]  # for each axis or element, its symbol's name, or None if it is constant


class GuardReport(NamedTuple):
    """Each guard is a node's name and a condition."""

    graph_guards: list[tuple[str, str]]  # a shape that fails one records its partition again
    node_guards: list[tuple[str, str]]  # a shape that fails one records that node again
    graph_forcing_nodes: list[str]  # those for which each size records the partition again
    per_size_nodes: list[str]  # those that are lowered again for each size


def report_guards(
    backend: Runtime, graph: Graph, feeds: Sequence[TensorData], size_names: Sequence[SizeNames]
) -> GuardReport:
    """Run the compiled `graph` once. `size_names` describes each feed. Loop bodies are not included."""
    executor = _ReportingExecutor(backend, graph, size_names)
    executor.run(feeds)
    return executor.report


class _ReportingExecutor(Executor):
    def __init__(self, backend: Runtime, graph: Graph, size_names: Sequence[SizeNames]) -> None:
        super().__init__(backend, graph)
        self.report = GuardReport([], [], [], [])
        self._shape_names = dict(enumerate(size_names))  # by register; the sizes of any other tensor may all vary
        self._element_names: dict[int, SizeNames] = {}  # likewise for static inputs

    def _create_plan(self, partition: BoundPartition, tensors: list[Tensor], registers: list[Any]) -> Any:
        operands = partition.get_operands(tensors, registers)
        structure, integers = split_operands(operands, splits_arrays=True)
        names: list[str | None] = []
        values = partition.symbolic_interpreter.inputs
        for item, value, register in zip(structure, values, partition.inputs + partition.static_inputs, strict=True):
            if isinstance(item, TensorStructure):
                known = dict(enumerate(self._shape_names.get(register, ())))
                names += [*(known.get(axis, f"{value.name}.shape[{axis}]") for axis in range(item.rank)), None]
            elif item is not None and item.data is None:
                names += self._element_names.get(register) or [f"{value.name}[{k}]" for k in range(item.integer_count)]
        table, keys = SymbolTable(), list(zip(names, integers, strict=True))
        symbols = {key: add_argument(table, key[1]) for key in dict.fromkeys(keys) if key[0]}
        recorder = self.symbolic_plans.create_recorder(table)
        atom_names = {index: str(name) for index, (name, _) in enumerate(symbols)}
        try:
            inputs = join_operands(structure, [symbols.get(key, key[1]) for key in keys], recorder.make_placeholder)
            outputs = partition.symbolic_interpreter.run(recorder, inputs, table)
        except SYMBOLIC_ERRORS:
            self.report.graph_forcing_nodes.append(table.origin)
        else:
            self._describe_steps(recorder, atom_names)
            for register, y in zip(itertools.count(partition.outputs.start), outputs):
                self._name_output(register, y, atom_names)
        return super()._create_plan(partition, tensors, registers)

    def _describe_steps(self, recorder: StepRecorder, atom_names: dict[int, str]) -> None:
        report, table, described_calls = self.report, recorder.table, set()
        for step in recorder.steps:
            function, arguments, result, _, output_specs = step.call
            for spec in output_specs:
                for axis, size in enumerate(spec.shape):
                    if isinstance(size, SymbolicInt) and (atom := size.atom) is not None:
                        atom_names.setdefault(atom, f"{step.label}.shape[{axis}]")
            if function.is_per_size:
                report.per_size_nodes.append(step.label)
            elif id(step.call) not in described_calls and (variant_table := get_value(result)[1].table):
                described_calls.add(id(step.call))
                argument_names = dict(enumerate([describe_value(x, atom_names) for x in arguments]))
                guards = variant_table.guards.values()
                report.node_guards.extend(
                    (step.label, text) for text in describe_guards(variant_table, guards, argument_names)
                )
        # The other guards only check that each step's variant has the outputs that later steps expect.
        range_guards = [guard for guard in table.guards.values() if isinstance(guard, RangeGuard)]
        conditions = describe_guards(table, range_guards, atom_names)
        report.graph_guards.extend(zip([guard.origin or "(input)" for guard in range_guards], conditions, strict=True))
        report.graph_forcing_nodes.extend(dict.fromkeys(table.forced_origins))

    def _name_output(self, register: int, y: Any, atom_names: dict[int, str]) -> None:
        def name_integers(integers: Sequence[int]) -> SizeNames:
            return [describe_value(x, atom_names) if isinstance(x, SymbolicInt) else None for x in integers]

        if y is not None:
            self._shape_names[register] = name_integers(y.shape)
            if not isinstance(y, Tensor):
                self._element_names[register] = name_integers(split_operands([y], splits_arrays=True)[1])
