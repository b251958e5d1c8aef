"""Lowers a sequence of nodes in topological order. Every new shape pays for this, so a cached node costs one lookup."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glbackend.compiler.node_lowering import NodeLowering, ValueKey, make_value_key, run_node_plan
from glbackend.compiler.type_inference import check_inferred_type
from glbackend.core.tensor import Tensor, read_array
from glbackend.core.tuple_getter import TupleGetter, make_tuple_getter
from glbackend.gl.memory import Allocation
from glbackend.ir.graph import Node, TensorData, Value
from glbackend.ops.control_flow import MERGE, read_condition, select_branch
from glbackend.ops.errors import annotate_errors
from glbackend.ops.registry import OP_DEFS, OpProperty
from glbackend.runtime.recorder import Recorder

type LoopFunction = Callable[[list[TensorData | None]], Sequence[TensorData | None]]


class _Instruction(NamedTuple):
    node: Node
    get_key: TupleGetter  # selects its signature id and its inputs' keys
    get_inputs: TupleGetter
    output_registers: slice
    has_control_flow: bool  # whether it has conditions, or is a Merge or a Loop
    label: str


class PartitionInterpreter:
    """Computes `outputs` from `inputs` through `nodes`. `loops` holds the function that runs each Loop node.

    Each value has a register. `_keys` holds its `ValueKey`, and `_contents` its array or its tensor's allocation.
    """

    def __init__(
        self,
        lowering: NodeLowering,
        nodes: Sequence[Node],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        loops: Mapping[Node, LoopFunction] = {},
    ) -> None:
        self._lowering, self._loops = lowering, loops
        self._keys: list[Any] = []
        self._contents: list[Any] = []
        self._registers: dict[Value | None, int] = {value: self._add_register(None) for value in (*inputs, None)}
        self._structure: list[Hashable] = [len(inputs)]
        self._instructions = list(map(self._make_instruction, nodes))
        self._output_registers = list(map(self._get_register, outputs))

    def make_signature(self) -> Hashable:
        """Return a key that is equal for interpreters that compute the same function."""
        return *self._structure, tuple(self._output_registers)

    def run(self, inputs: Sequence[TensorData | None], recorder: Recorder | None = None) -> list[TensorData | None]:
        """Return the outputs. None stands for a value of a branch that is not taken.

        The nodes that are nondeterministic or use a virtual tensor are recorded in `recorder`, if there is one. All
        others run now. In the validation mode, a value that contradicts its inferred type raises `CheckError`.
        """
        keys, contents = self._keys.copy(), self._contents.copy()
        for register, data in enumerate(inputs):
            keys[register], contents[register] = _unpack_data(data)
        find_lowered_node = self._lowering.cache.get_if_present
        computed: dict[Hashable, tuple[Allocation, ...]] = {}
        for node, get_key, get_inputs, outputs, has_control_flow, label in self._instructions:
            if has_control_flow and (results := self._run_control_flow(node, get_inputs, keys, contents)) is not None:
                for register, data in zip(range(outputs.start, outputs.stop), results, strict=False):
                    keys[register], contents[register] = _unpack_data(data)
                continue
            lowered = find_lowered_node(key := get_key(keys))
            if lowered is None:
                arguments = list(map(self._pack_data, get_inputs(keys), get_inputs(contents)))
                lowered = self._lowering.lower_node(node, arguments, key)
            keys[outputs], arrays, plan, get_operands, uploads = lowered
            if plan is None:
                contents[outputs] = arrays
                continue
            operands = get_operands(get_inputs(contents) + uploads)
            if recorder is None:
                allocations = run_node_plan(node, plan, operands)
            elif not _is_plan_time_constant(node, operands):
                allocations = plan.inline_into(recorder, operands, label)
            elif not (allocations := computed.get((plan, operands), ())):
                allocations = computed[plan, operands] = run_node_plan(node, plan, operands)
            contents[outputs] = allocations + arrays
        if self._lowering.backend.device.checked:
            for value, register in self._registers.items():
                if value is not None and contents[register] is not None:
                    check_inferred_type(value, self._pack_data(keys[register], contents[register]))
        return [self._pack_data(keys[register], contents[register]) for register in self._output_registers]

    def _run_control_flow(
        self, node: Node, get_inputs: TupleGetter, keys: list[ValueKey], contents: list[Any]
    ) -> Sequence[TensorData | None] | None:
        """Return the outputs of a Merge or a Loop, no outputs in a branch that is not taken, and otherwise None."""

        def download_value(value: Value | None) -> Any:
            register = self._registers[value]
            if isinstance(contents[register], Allocation):
                array = read_array(self._pack_data(keys[register], contents[register]))
                keys[register], contents[register] = _unpack_data(array)
            return contents[register]

        if not all(read_condition(download_value(value)) == expected for value, expected in node.conditions):
            return ()
        if node.op != MERGE and node not in self._loops:
            return None
        inputs = list(map(self._pack_data, get_inputs(keys), get_inputs(contents)))
        if node.op == MERGE:
            return [select_branch(None, download_value(node.inputs[0]), *inputs[1:])]
        with annotate_errors(node):
            return self._loops[node](inputs)

    def _pack_data(self, key: Any, content: Any) -> Any:
        return Tensor(self._lowering.backend, key, content) if isinstance(content, Allocation) else content

    def _make_instruction(self, node: Node) -> _Instruction:
        op_def = OP_DEFS[node.op]
        inputs = list(map(self._get_register, node.inputs))
        self._structure.append((*inputs, *[(self._get_register(x), expected) for x, expected in node.conditions]))
        is_control_flow = node.op == MERGE or node in self._loops
        if not (is_control_flow or op_def.evaluate or op_def.validate):
            # As tensors, the biases of structurally identical layers have equal keys.
            static_indices = op_def.get_static_indices(len(inputs), node.attributes)
            for index, value in enumerate(node.inputs):
                if value and isinstance(value.constant, np.ndarray) and index not in static_indices:
                    inputs[index] = self._add_register(self._lowering.upload(value.constant))
        signature = self._add_register(None)
        self._keys[signature] = node if node in self._loops else self._lowering.get_signature_id(node)
        self._structure.append(self._keys[signature])
        for value in node.outputs:
            register = self._add_register(None)
            if value is not None:
                self._registers[value] = register
        return _Instruction(
            node,
            make_tuple_getter(signature, *inputs),
            make_tuple_getter(*inputs),
            slice(signature + 1, len(self._keys)),
            is_control_flow or bool(node.conditions),
            node.name or node.op,
        )

    def _get_register(self, value: Value | None) -> int:
        """Return the register of `value`. A constant gets one at its first use."""
        if value not in self._registers:
            assert value is not None and value.constant is not None
            self._registers[value] = self._add_register(value.constant)
            self._structure.append(value)
        return self._registers[value]

    def _add_register(self, data: TensorData | None) -> int:
        key, content = _unpack_data(data)
        self._keys.append(key)
        self._contents.append(content)
        return len(self._keys) - 1


def _unpack_data(data: TensorData | None) -> tuple[ValueKey, Any]:
    return (data.spec, data.allocation) if isinstance(data, Tensor) else (make_value_key(data), data)


def _is_plan_time_constant(node: Node, operands: Sequence[Allocation]) -> bool:
    """Whether the operands' data exists during planning, and `node` gives the same result in every run."""
    for allocation in operands:
        if allocation.resource is None:
            return False
    return OpProperty.NONDETERMINISTIC not in OP_DEFS[node.op].properties
