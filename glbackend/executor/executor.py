"""Runs a compiled graph: finds or makes a plan for each partition and shape, and replays it."""

from __future__ import annotations

import copy
import functools
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from glbackend.compiler.node_lowering import NodeLowering
from glbackend.core.lru_cache import LRUCache
from glbackend.core.tensor import Tensor
from glbackend.core.tuple_getter import TupleGetter, make_tuple_getter
from glbackend.executor.interpreter import PartitionInterpreter
from glbackend.executor.loop import Loop
from glbackend.executor.partitioner import Partition, partition_graph
from glbackend.executor.symbolic_interpreter import SymbolicInterpreter
from glbackend.gl.context import in_context_scope
from glbackend.gl.memory import Allocation
from glbackend.ir.graph import Graph, Node, TensorData, Value, make_hashable
from glbackend.ops.control_flow import LOOP, get_captures
from glbackend.ops.errors import annotate_errors
from glbackend.ops.registry import MAX_HOST_ELEMENTS
from glbackend.runtime.memory_planner import Arena
from glbackend.runtime.plan import BasePlan, Plan
from glbackend.runtime.plan_analysis import make_output_merger
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.symbolic.cache import SymbolicPlanCache
from glbackend.runtime.symbolic.recorder import StepRecorder
from glbackend.runtime.weight_upload import stage_weight_uploads

_PLANS_PER_PARTITION = 16

type _Registers = list[Any]  # each value's `TensorData`; None in a branch that is not taken, and after its last use


class PartitionPlan(NamedTuple):
    plan: BasePlan
    get_outputs: TupleGetter  # selects the partition's outputs from the plan's, followed by `host_outputs`
    host_outputs: Sequence[TensorData | None]


class BoundPartition(NamedTuple):
    """A partition with registers in place of its values. Its outputs have consecutive registers."""

    interpreter: PartitionInterpreter
    symbolic_interpreter: SymbolicInterpreter
    function_id: int  # equal for structurally identical partitions
    plans: LRUCache[PartitionPlan] | None  # None if it is not planned
    inputs: list[int]
    static_inputs: list[int]
    downloads: list[int]
    outputs: slice
    released: list[int]

    def get_operands(self, tensors: list[Tensor], registers: _Registers) -> list[TensorData | None]:
        """Return the interpreter's inputs, with `tensors` for those on the device."""
        remaining = iter(tensors)
        operands = [None if registers[register] is None else next(remaining) for register in self.inputs]
        static_inputs = [registers[register] for register in self.static_inputs]
        # A plan may keep a static input or a view of it, and that input may be the caller's array.
        return [*operands, *[next(remaining) if isinstance(x, Tensor) else copy.copy(x) for x in static_inputs]]


class Executor:
    """Owns `graph`: large constants move to the device, and the host keeps no copy. Structurally identical partitions
    share their plans.

    A loop body's executor shares the `arena` and the `lowering` of its parent. `partition_graph` describes
    `static_inputs` and `host_outputs`.
    """

    def __init__(
        self,
        backend: Runtime,
        graph: Graph,
        *,
        arena: Arena | None = None,
        lowering: NodeLowering | None = None,
        static_inputs: Collection[Value] = (),
        host_outputs: Collection[Value] = (),
    ) -> None:
        self.backend, self.context, self.graph = backend, backend.context, graph
        self.arena = arena or Arena(backend.pool)
        self.partitions = partition_graph(graph, static_inputs, host_outputs)
        self._lowering = lowering or NodeLowering(backend, has_dynamic_shapes=graph.has_dynamic_shapes)
        self.symbolic_plans = SymbolicPlanCache(backend, self.arena, self._lowering.has_dynamic_shapes)
        for partition in self.partitions:
            self._lowering.placements.update(partition.placements)
        self._device_values = {x for partition in self.partitions if partition.is_planned for x in partition.inputs}
        for partition in self.partitions:
            self._device_values.difference_update(partition.downloads if partition.is_planned else partition.inputs)
        self._last_plan: PartitionPlan | None = None
        self._bind_partitions()

    def run(self, feeds: Sequence[TensorData], owned_outputs: set[Allocation] | None = None) -> list[TensorData]:
        """Queue a run. An output may be a host array, or share its allocation with a feed or a constant. The
        allocations that this run makes are added to `owned_outputs`.

        It enters the context scope only for the steps that need it, so the replay of a small plan can be deferred.
        """
        registers = [*feeds, *self._initial_registers]
        for partition in self._bound_partitions:
            if partition.plans is None:
                inputs = [registers[register] for register in partition.inputs + partition.static_inputs]
                registers[partition.outputs] = self.context.call(partition.interpreter.run, inputs)
            else:
                registers[partition.outputs] = self._replay_partition(partition, registers, owned_outputs)
            for register in partition.released:
                registers[register] = None
        return list(self._get_outputs(registers))

    def upload_feed(self, index: int, feed: TensorData) -> TensorData:
        """Return the feed of input `index` for many runs: on the device if each run would upload it."""
        return self._lowering.upload(feed) if self.graph.inputs[index] in self._device_values else feed

    @in_context_scope
    def _bind_partitions(self) -> None:
        graph = self.graph
        loops = {
            node: self._make_loop(node, partition)
            for partition in self.partitions
            for node in partition.nodes
            if node.op == LOOP
        }
        with stage_weight_uploads(self.backend, (value.constant for value in graph.constants)):
            for value in graph.constants:
                if value.constant is not None and value.constant.size > MAX_HOST_ELEMENTS:
                    value.set_constant(self._lowering.upload(value.constant))
        interpreters = [
            PartitionInterpreter(self._lowering, each.nodes, each.inputs + each.static_inputs, each.outputs, loops)
            for each in self.partitions
        ]
        signatures = [
            (interpreter.make_signature(), len(partition.inputs))
            for interpreter, partition in zip(interpreters, self.partitions, strict=True)
        ]
        caches = {key: LRUCache[PartitionPlan](n * _PLANS_PER_PARTITION) for key, n in Counter(signatures).items()}
        function_ids = {signature: index for index, signature in enumerate(caches)}
        values = [*graph.inputs, *(y for partition in self.partitions for y in partition.outputs)]
        values += [y for y in graph.outputs if y.constant is not None]
        registers = {value: register for register, value in enumerate(values)}

        def get_registers(values: Iterable[Value]) -> list[int]:
            return [registers[value] for value in values]

        self._initial_registers: _Registers = [value.constant for value in values[len(graph.inputs) :]]
        self._get_outputs = make_tuple_getter(*get_registers(graph.outputs))
        self._bound_partitions: list[BoundPartition] = []
        end = len(graph.inputs)
        for partition, interpreter, signature in zip(self.partitions, interpreters, signatures, strict=True):
            start, end = end, end + len(partition.outputs)
            self._bound_partitions.append(
                BoundPartition(
                    interpreter,
                    SymbolicInterpreter(
                        self._lowering, partition.nodes, partition.inputs + partition.static_inputs, partition.outputs
                    ),
                    function_ids[signature],
                    caches[signature] if partition.is_planned else None,
                    get_registers(partition.inputs),
                    get_registers(partition.static_inputs),
                    get_registers(partition.downloads),
                    slice(start, end),
                    get_registers(partition.released),
                )
            )

    def _make_loop(self, node: Node, partition: Partition) -> Loop:
        body: Graph = node.attributes["body"]
        static_values = set(partition.static_inputs)
        with annotate_errors(node):
            executor = Executor(
                self.backend,
                body,
                arena=self.arena,
                lowering=self._lowering,
                static_inputs=[inner for outer, inner in get_captures(node, body) if outer in static_values],
                host_outputs=body.outputs[:1],
            )
            return Loop(node, executor, self._lowering)

    def _replay_partition(
        self, partition: BoundPartition, registers: _Registers, owned_outputs: set[Allocation] | None
    ) -> Sequence[TensorData | None]:
        _, _, _, plans, inputs, static_inputs, downloads, _, _ = partition
        assert plans is not None
        if downloads and (downloads := [register for register in downloads if isinstance(registers[register], Tensor)]):
            for register, array in zip(downloads, self.backend.read([registers[k] for k in downloads]), strict=True):
                registers[register] = array
        tensors = []
        input_keys: list[Hashable] = []
        for register in inputs:
            if not isinstance(x := registers[register], Tensor):
                if x is None:
                    input_keys.append(None)
                    continue
                x = self.backend.tensor(x)
                if x.size > MAX_HOST_ELEMENTS:  # a small feed may still be needed on the host
                    registers[register] = x
            tensors.append(x)
            input_keys.append(x.spec)
        for register in static_inputs:
            if isinstance(x := registers[register], Tensor):
                tensors.append(x)
            input_keys.append(x.spec if isinstance(x, Tensor) else make_hashable(x))
        cached, results = plans.get_if_present(key := tuple(input_keys)), None
        if cached is None:
            cached, results = self.context.call(self._create_plan, partition, tensors, registers)
        if cached is not self._last_plan:  # store it, or mark it as recently used
            self._last_plan = self.context.call_locked(functools.partial(plans.get_or_create, key), lambda: cached)
        plan, get_outputs, host_outputs = cached
        if results is None:
            results = plan(tensors)
        if owned_outputs is not None:
            owned_outputs.update([results[index].allocation for index in plan.owned_output_indices])
        return get_outputs([*results, *host_outputs]) if host_outputs else results

    def _create_plan(
        self, partition: BoundPartition, tensors: list[Tensor], registers: _Registers
    ) -> tuple[PartitionPlan, list[Tensor] | None]:
        """Return the plan, and its outputs if making it has already queued the run."""

        outputs: list[TensorData | None] = []

        def record_partition(recorder: Recorder, virtual_tensors: list[Tensor]) -> list[Tensor]:
            outputs[:] = partition.interpreter.run(partition.get_operands(virtual_tensors, registers), recorder)
            return [y for y in outputs if isinstance(y, Tensor)]

        def record_steps(recorder: StepRecorder, operands: list[Any]) -> list[Any]:
            return partition.symbolic_interpreter.run(recorder, operands, recorder.table)

        operands = partition.get_operands(tensors, registers)
        if instantiation := self.symbolic_plans.instantiate(partition.function_id, record_steps, operands):
            instance, results = instantiation
            return PartitionPlan(instance, instance.plan.merge_outputs, instance.host_outputs), results
        with self.backend.device_errors.raise_on_exit():
            plan = Plan(self.backend, [x.spec for x in tensors], record_partition, self.arena)
        host_outputs = [y for y in outputs if not isinstance(y, Tensor)]
        return PartitionPlan(plan, make_output_merger(outputs), host_outputs), None
