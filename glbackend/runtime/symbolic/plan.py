"""A symbolic plan, and its instances: the plans for single shapes that it makes without lowering anything."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from glbackend.core.spec import TensorSpec
from glbackend.core.symbolic.array import to_argument
from glbackend.core.symbolic.codegen import generate_iterator
from glbackend.core.tensor import Tensor
from glbackend.core.tuple_getter import make_tuple_getter
from glbackend.gl.command_list import FLUSH_AFTER_DISPATCH_COUNTS, CommandList
from glbackend.gl.memory import MAX_BYTES, Allocation
from glbackend.runtime.device_errors import NO_CHECKS
from glbackend.runtime.memory_planner import Arena
from glbackend.runtime.plan import MAX_DEFERRED_BYTES, BasePlan
from glbackend.runtime.plan_analysis import (
    DataFlow,
    allows_deferral,
    find_error_flags,
    make_output_merger,
    remove_dead_dispatches,
    resolve_outputs,
)
from glbackend.runtime.symbolic.assembly import CommandListBuilder, Stage
from glbackend.runtime.symbolic.layout import Layout, Reservation, Results, summarize_step
from glbackend.runtime.symbolic.recorder import StepRecorder
from glbackend.runtime.symbolic.step import SYMBOLIC_ERRORS

_MAX_STAGE_STEPS = 32  # with more, the device would idle while a stage is evaluated

type Instantiation = tuple[PlanInstance, list[Tensor] | None]  # with the outputs, if its first run is already queued


class SymbolicPlan:
    """The steps of `recorder`, which compute `outputs`, tensors or host values, from the tensors `inputs`."""

    def __init__(self, recorder: StepRecorder, arena: Arena, inputs: Sequence[Tensor], outputs: Sequence[Any]) -> None:
        self.backend, self.arena = recorder.backend, arena
        tensors = [y for y in outputs if isinstance(y, Tensor)]
        self.merge_outputs, self.sources = make_output_merger(outputs), resolve_outputs(inputs, tensors)
        summaries = list(map(summarize_step, recorder.steps))
        live_summaries = remove_dead_dispatches(summaries, self.sources.arguments)
        live_ids = set(map(id, live_summaries))
        steps = [step for step, summary in zip(recorder.steps, summaries, strict=True) if id(summary) in live_ids]
        calls = list({id(step.call): step.call for step in steps}.values())
        call_indices = {id(call): index for index, call in enumerate(calls)}
        self._steps = [(call_indices[id(step.call)], step) for step in steps]
        self.has_dispatches = any(call.interface.has_dispatches for call in calls)
        self.has_error_flag = bool(find_error_flags(self.backend, live_summaries))
        self._allows_deferral = allows_deferral(self.backend, live_summaries, self.sources.arguments[: len(inputs)])
        self._layout: Layout | None = None
        self._stages = self._divide_into_stages()
        results, call_count = [], 0
        for stage in self._stages:
            new_calls = calls[call_count : max(stage.call_indices) + 1]
            call_count += len(new_calls)
            values = tuple([call.result for call in new_calls]), tuple([call.arguments for call in new_calls])
            results.append((steps[stage.steps.stop - 1].guard_count, values))
        host_outputs = tuple([to_argument(y) for y in outputs if not isinstance(y, Tensor)])
        results.append((len(recorder.table.guards), (tuple([y.spec for y in tensors]), host_outputs)))
        self._evaluate = generate_iterator(recorder.table, results)

    def instantiate(self, integers: Sequence[int], inputs: list[Allocation]) -> Instantiation | None:
        """Return the plan for these values of the table's arguments, or None if a guard fails.

        If the layout has room, each stage runs on `inputs` as soon as it is evaluated. Steps that ran before a guard
        failed have written only memory that is then discarded.
        """
        backend, values = self.backend, self._evaluate(*integers)
        results: list[Any] = []
        call_arguments: list[tuple[int, ...]] = []
        run = None
        if (
            self._layout
            and self._layout.is_valid
            and len(self._stages) > 1
            and not backend.queue.has_external_resources
        ):
            run = _StagedRun(self, CommandListBuilder(self._layout, results, call_arguments), inputs)
        for stage in self._stages:
            if (stage_values := _take_next(values)) is None:
                return None
            results += stage_values[0]
            call_arguments += stage_values[1]
            if run and not run.submit_stage(stage, results):
                run = None
        if (outputs := _take_next(values)) is None:
            return None
        byte_counts = {index: results[call][2][k] for stage in self._stages for index, call, k in stage.outputs}
        instance = PlanInstance(self, results, call_arguments, inputs, sorted(byte_counts.items()), *outputs)
        return instance, instance.adopt_run(run) if run else None

    def create_builder(self, results: Results, call_arguments: Sequence[tuple[int, ...]]) -> CommandListBuilder:
        """Return a builder with all stages. The layout is replaced only if it has too little capacity."""
        while True:
            if self._layout and self._layout.is_valid:
                builder = CommandListBuilder(self._layout, results, call_arguments)
                if all(map(builder.add_stage, self._stages)):
                    return builder
            reservations = self._layout.reservations if self._layout else self._make_initial_reservations()
            reservations = list(map(Reservation.add_result, reservations, results))
            self._layout = Layout(self.backend, self.arena, self._steps, self.sources.arguments, reservations)

    def is_deferrable(self, results: Results, input_bytes: int) -> bool:
        totals = itertools.accumulate(
            (sum(results[index][2]) + sum([x.nbytes for x in step.inputs]) for index, step in self._steps),
            initial=input_bytes,
        )
        return self._allows_deferral and all(total <= MAX_DEFERRED_BYTES for total in totals)

    def _divide_into_stages(self) -> list[Stage]:
        argument_indices = {allocation: index for index, allocation in enumerate(self.sources.arguments)}
        counts = range(1, len(self._steps))
        ends = [k for k in counts if k in FLUSH_AFTER_DISPATCH_COUNTS or k % _MAX_STAGE_STEPS == _MAX_STAGE_STEPS - 4]
        stages = []
        for start, end in itertools.pairwise(sorted({0, *ends, len(self._steps)})):
            steps = self._steps[start:end]
            call_indices = tuple(dict.fromkeys([index for index, _ in steps]))
            outputs = [
                (argument_indices[y], index, k)
                for index, step in steps
                for k, y in enumerate(step.outputs)
                if y in argument_indices
            ]
            stages.append(Stage(slice(start, end), call_indices, make_tuple_getter(*call_indices), outputs))
        return stages

    def _make_initial_reservations(self) -> list[Reservation]:
        """An output that each run allocates is not in the arena, and so has room for any size."""
        capacities: dict[int, tuple[int, ...]] = {}
        arguments = set(self.sources.arguments)
        for index, step in self._steps:
            limits = [MAX_BYTES * (y in arguments) for y in step.outputs]
            capacities[index] = tuple(map(min, limits, capacities.get(index, limits)))
        return list(map(Reservation, capacities.values()))


def _take_next(values: Any) -> Any:
    try:
        return next(values, None)
    except SYMBOLIC_ERRORS:
        return None


class _StagedRun:
    """The first run of a shape, which is submitted while its formulas are evaluated."""

    def __init__(self, plan: SymbolicPlan, builder: CommandListBuilder, inputs: list[Allocation]) -> None:
        self._backend, self.builder = plan.backend, builder
        self._program_count = len(plan.backend.programs)
        self.arguments: list[Any] = [*inputs, *[None] * (len(plan.sources.arguments) - len(inputs))]
        self.check = plan.backend.device_errors.begin_check() if plan.has_error_flag else None
        self._flags = [self.check.flag] if self.check else []

    def submit_stage(self, stage: Stage, results: Results) -> bool:
        """Return False, and submit nothing, if the run must start again once all stages are evaluated."""
        is_compiling = len(self._backend.programs) != self._program_count  # later stages' programs should start too
        if is_compiling or not self.builder.add_stage(stage):
            return False
        for index, call_index, k in stage.outputs:
            self.arguments[index] = self._backend.pool.allocate(results[call_index][2][k])
        self.builder.build(stage.steps).replay([x and x.resource for x in self.arguments + self._flags])
        self._backend.queue.flush()
        return True


class PlanInstance(BasePlan):
    """`plan` for one shape. `byte_counts` pairs the argument index of each owned output with its size."""

    def __init__(
        self,
        plan: SymbolicPlan,
        results: Results,
        call_arguments: Sequence[tuple[int, ...]],
        inputs: Sequence[Allocation],
        byte_counts: Sequence[tuple[int, int]],
        output_specs: Sequence[TensorSpec],
        host_outputs: Sequence[Any],
    ) -> None:
        self.plan, self._results, self._call_arguments = plan, results, call_arguments
        self.output_specs, self.host_outputs = output_specs, host_outputs
        self._backend, self._arena, self._input_bytes = plan.backend, plan.arena, sum([x.nbytes for x in inputs])
        self._owned_outputs = [Allocation(nbytes) for _, nbytes in byte_counts]
        _, self._constant_outputs, self._get_outputs, self.owned_output_indices = plan.sources
        self._has_dispatches, self._has_error_flag = plan.has_dispatches, plan.has_error_flag

    def adopt_run(self, run: _StagedRun) -> list[Tensor]:
        """Keep the calls of `run` for later runs, and return its outputs."""
        self._layout, self._arena_generation = run.builder.layout, self._arena.generation
        self._command_list = run.builder.build()
        if self._backend.device_errors.is_active:
            self._propagate_checks(run.arguments, frozenset([run.check]) if run.check else NO_CHECKS)
        return self._make_tensors(self._get_outputs(run.arguments + self._constant_outputs))

    def _create_command_list(self) -> CommandList:
        builder = self.plan.create_builder(self._results, self._call_arguments)
        self._layout = builder.layout
        return builder.build()

    @property
    def _data_flow(self) -> DataFlow:  # type: ignore[override]
        return self._layout.data_flow

    @property
    def _is_deferrable(self) -> bool:  # type: ignore[override]
        return self._command_list is not None and self._is_small

    @functools.cached_property
    def _is_small(self) -> bool:
        return self.plan.is_deferrable(self._results, self._input_bytes)
