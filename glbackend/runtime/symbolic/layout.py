"""The memory layout of a symbolic plan.

It reserves a capacity for each allocation, so offsets, binds and barriers hold for all sizes within the capacities.
"""

import functools
import itertools
from collections.abc import Sequence
from operator import gt, or_
from typing import Any, NamedTuple

from glbackend.core.integer_math import round_up
from glbackend.core.lru_cache import LRUCache
from glbackend.gl.api import Call
from glbackend.gl.bindings import BindingTable
from glbackend.gl.command_list import DispatchListing
from glbackend.gl.dispatch import Dispatch, Kernel
from glbackend.gl.memory import MAX_BYTES, Allocation
from glbackend.runtime.memory_planner import Arena
from glbackend.runtime.plan_analysis import DataFlow, assign_buffer_offsets, find_error_flags, make_data_flow
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.symbolic.recorder import Step
from glbackend.runtime.symbolic.variant import PHASE_COUNT, Variant

_MAX_DOUBLED_BYTES = 2**15  # a capacity has an eighth to spare, and at least this much unless that is over half of it
_MAX_TEMPLATES = 512
_NO_PROGRAM: Any = None

type Results = Sequence[Any]  # for each distinct call, the result of a `Variant`


class Reservation(NamedTuple):
    """What a layout provides for each step of one call."""

    capacities: tuple[int, ...]  # in bytes, for the owned outputs and the slots
    phases: tuple[int, ...] = ()  # as in `Variant`

    def add_result(self, result: Any) -> "Reservation":
        """Return a reservation that also covers `result`, with some headroom."""
        _, variant, byte_counts, _, _ = result
        sizes = itertools.zip_longest(self.capacities, byte_counts, fillvalue=0)
        capacities = tuple([max(capacity, _add_headroom(nbytes)) for capacity, nbytes in sizes])
        return Reservation(capacities, self._merge_phases(variant))

    def has_capacity(self, result: Any) -> bool:
        _, variant, byte_counts, _, _ = result
        return self._merge_phases(variant) == self.phases and not any(map(gt, byte_counts, self.capacities))

    def _merge_phases(self, variant: Variant) -> tuple[int, ...]:
        return tuple(itertools.starmap(or_, itertools.zip_longest(self.phases, variant.phases, fillvalue=0)))


class _PlacedStep(NamedTuple):
    call_index: int
    allocations: list[Allocation]  # its inputs, owned outputs and slots
    prefix: list[Call]  # a barrier, if one is needed
    segments: dict[Variant, list[list[Call]]]  # for each dispatch, the calls that no size changes


def summarize_step(step: Step, slots: Sequence[Allocation] = ()) -> Dispatch:
    """Return a dispatch without a program that has all the accesses of `step`, for lifetimes and hazards."""
    interface = step.call.interface
    written = [*(step.inputs[index] for index in interface.written_inputs), *interface.written_resources]
    return _summarize_accesses(step.inputs, [*written, *step.outputs, *slots])


def _summarize_accesses(reads: Sequence[Allocation], writes: Sequence[Allocation]) -> Dispatch:
    return Dispatch(Kernel(_NO_PROGRAM, (), len(reads)), (*reads, *writes), b"", 0)


class Layout:
    """Locates the allocations of `steps` in `arena`, with a reservation for each call."""

    def __init__(
        self,
        backend: Runtime,
        arena: Arena,
        steps: Sequence[tuple[int, Step]],
        arguments: list[Allocation],
        reservations: Sequence[Reservation],
    ) -> None:
        self.backend, self._arena, self._arguments = backend, arena, arguments
        self._steps, self.reservations = steps, reservations
        self.templates = LRUCache[Any](_MAX_TEMPLATES)  # by stage and variants; see assembly.py
        self.placed_steps: list[_PlacedStep] = []
        sized: dict[Allocation, Allocation] = {x: x for x in arguments}
        summaries, phases = [], []
        for call_index, step in steps:
            owned = list(map(Allocation, reservations[call_index].capacities))
            outputs = [sized.setdefault(*pair) for pair in zip(step.outputs, owned, strict=False)]
            inputs, slots = [sized.get(x, x) for x in step.inputs], owned[len(outputs) :]
            summaries.append(summarize_step(step._replace(inputs=inputs, outputs=outputs), slots))
            self.placed_steps.append(_PlacedStep(call_index, [*inputs, *outputs, *slots], [], {}))
            phases += _list_phases(inputs, outputs + slots, reservations[call_index].phases)
        self._error_flags = find_error_flags(backend, summaries)
        self._offsets = assign_buffer_offsets(backend, arena, phases, arguments)
        self._arena_generation = arena.generation
        self.bindings = BindingTable(backend.queue, arguments + self._error_flags, self._offsets)
        hazards = self.bindings.make_hazard_tracker()
        for count, (placed, (kernel, allocations, *_)) in enumerate(zip(self.placed_steps, summaries, strict=True)):
            if not steps[count][1].call.interface.has_dispatches:
                continue
            if hazards.record_accesses(allocations[: kernel.read_count], allocations[kernel.read_count :]):
                placed.prefix.append(self.bindings.barrier)
        self._summaries = summaries

    @property
    def is_valid(self) -> bool:
        """False once the arena has replaced a buffer."""
        return self._arena_generation == self._arena.generation

    @functools.cached_property
    def data_flow(self) -> DataFlow:
        read = {x for summary in self._summaries for x in summary.allocations[: summary.kernel.read_count]}
        written = {x for summary in self._summaries for x in summary.allocations[summary.kernel.read_count :]}
        return make_data_flow(self._arguments, read, written, [*self._error_flags, *self._offsets])

    def build_segments(self, placed: _PlacedStep, variant: Variant) -> list[list[Call]]:
        operands = {x: placed.allocations[index] for x, index in variant.operand_indices.items()}
        hazards = self.bindings.make_hazard_tracker()
        segments: list[list[Call]] = []
        for kernel, virtual_allocations, *_ in variant.dispatches:
            allocations = tuple([operands.get(x, x) for x in virtual_allocations])
            has_hazard = hazards.record_accesses(allocations[: kernel.read_count], allocations[kernel.read_count :])
            prefix = [self.bindings.barrier] * has_hazard if segments else placed.prefix
            segments.append(prefix + self.bindings.make_binds(kernel, allocations, variant.constants))
        if variant.table:  # a concrete variant is not used again
            placed.segments[variant] = segments
        return segments

    def list_dispatches(
        self, results: Results, call_arguments: Sequence[tuple[int, ...]], steps: slice
    ) -> DispatchListing:
        dispatches, offsets = [], {}
        for (call_index, step), placed in zip(self._steps[steps], self.placed_steps[steps], strict=True):
            _, variant, _, blocks, _ = results[call_index]
            listed = variant.list_dispatches(call_arguments[call_index], blocks, step.label)
            for recorded, dispatch in zip(variant.dispatches, listed, strict=True):
                for virtual, allocation in zip(recorded.allocations, dispatch.allocations, strict=True):
                    index = variant.operand_indices.get(virtual, -1)
                    if index >= len(step.inputs) and placed.allocations[index] in self._offsets:
                        offsets[allocation] = self._offsets[placed.allocations[index]]
            dispatches += listed
        return dispatches, offsets


def _add_headroom(nbytes: int) -> int:
    return max(nbytes, min(round_up(nbytes + max(nbytes // 8, min(nbytes, _MAX_DOUBLED_BYTES)), 16), MAX_BYTES))


def _list_phases(inputs: list[Allocation], owned: list[Allocation], masks: Sequence[int]) -> list[Dispatch]:
    """Return a dispatch without a program for each phase of a step, which gives the allocations their lifetimes."""
    if max(masks, default=1) == 1:
        return [_summarize_accesses(inputs, owned)]
    phases = []
    for phase in range(PHASE_COUNT):
        is_used = [mask >> phase & 1 for mask in masks]
        reads, writes = itertools.compress(inputs, is_used), itertools.compress(owned, is_used[len(inputs) :])
        phases.append(_summarize_accesses(list(reads), list(writes)))
    return phases
