"""A variant: the dispatches that one step records for a class of sizes, and the function that specialises them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from glbackend.core.integer_math import maximum
from glbackend.core.symbolic.codegen import generate_function
from glbackend.core.symbolic.table import SymbolTable
from glbackend.core.symbolic.values import get_value
from glbackend.core.tensor import Tensor
from glbackend.gl.dispatch import Dispatch, fold_grid
from glbackend.gl.memory import Allocation
from glbackend.runtime.memory_planner import compute_lifetimes
from glbackend.runtime.plan_analysis import remove_dead_dispatches, resolve_outputs
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.symbolic.operands import Structure, split_operands
from glbackend.shader.params import join_blocks

PHASE_COUNT = 3  # each of a step's first dispatches is a phase, and the last phase has all the others


class UnsupportedSymbolicError(Exception):
    """The recording needs something that symbolic plans lack, so it must be planned for each shape."""


class Interface(NamedTuple):
    """What a symbolic plan assumes of a step, apart from its outputs' sizes.

    The step's allocations are its input tensors', then those that it allocates for outputs, then `constants`.
    """

    outputs: Structure
    output_indices: tuple[int, ...]  # into the step's allocations
    owned_count: int  # of the allocations for outputs
    constants: tuple[Allocation, ...]  # that are outputs
    written_inputs: tuple[int, ...]
    written_resources: tuple[Allocation, ...]  # such as the error flag
    has_dispatches: bool


class Variant:
    """The dispatches of `recorder`, whose sizes are symbols of `table`, or else concrete.

    Scratch allocations share slots, so a plan reserves memory for a step without regard to its variants.

    Attributes:
        operand_indices: For each allocation of the dispatches that is not resident, its index among the inputs, the
            owned outputs and the slots.
        phases: In that order, a mask of the phases that use each. Others may share its memory before and after.
        byte_counts: Those of the owned outputs and the slots.
        constants: The resident allocations that the dispatches read.
    """

    def __init__(
        self, recorder: Recorder, table: SymbolTable | None, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        device, self.table = recorder.backend.device, table
        arguments, constant_outputs, get_outputs, _ = resolve_outputs(inputs, outputs)
        self.dispatches = remove_dead_dispatches(recorder.dispatches, arguments)
        used = dict.fromkeys([x for dispatch in self.dispatches for x in dispatch.allocations])
        if any(x.image and not x.resource for x in (*used, *arguments)):
            raise UnsupportedSymbolicError("an image's dimensions depend on its size")
        written = {x for dispatch in self.dispatches for x in dispatch.allocations[dispatch.kernel.read_count :]}
        self.constants = frozenset([x for x in used if x.resource and x not in written])
        structure, self.output_integers = split_operands(outputs)
        self.interface = Interface(
            structure,
            get_outputs(range(len(arguments) + len(constant_outputs))),
            len(arguments) - len(inputs),
            tuple(constant_outputs),
            tuple([index for index, x in enumerate(inputs) if x.allocation in written]),
            tuple([x for x in used if x.resource and x in written]),
            bool(self.dispatches),
        )
        slots = _assign_slots(self.dispatches, arguments)
        groups = [*([x] for x in arguments), *slots]
        self.operand_indices = {x: index for index, group in enumerate(groups) for x in group}
        phases = [0] * len(groups)
        for index, dispatch in enumerate(self.dispatches):
            for x in self.operand_indices.keys() & dispatch.allocations:
                phases[self.operand_indices[x]] |= 1 << min(index, PHASE_COUNT - 1)
        self.phases = tuple([mask or 1 for mask in phases])
        self.byte_counts = tuple(
            [functools.reduce(maximum, [x.nbytes for x in group]) for group in groups[len(inputs) :]]
        )
        self._blocks, self.block_sizes = join_blocks([x.uniform_data for x in self.dispatches], device.alignment)
        self._grids = tuple([fold_grid(x.group_count, device.max_groups) for x in self.dispatches])

    def make_result(self) -> tuple[Any, ...]:
        """Return, in terms of the symbols: the interface followed by the outputs' integers; this variant; the byte
        counts of the owned outputs and the slots; the uniform blocks; and each dispatch's grid."""
        return (self.interface, *self.output_integers), self, self.byte_counts, self._blocks, self._grids

    def list_dispatches(self, arguments: Sequence[int], blocks: bytes, label: str) -> list[Dispatch]:
        """Return the dispatches for these values of the symbols, with a new allocation for each virtual one."""
        byte_counts, counts = self._evaluate_details(*arguments)
        allocations = dict(zip(self.operand_indices, map(Allocation, byte_counts), strict=True))
        dispatches = []
        for dispatch, size, (group_count, flops) in zip(self.dispatches, self.block_sizes, counts, strict=True):
            operands = tuple([allocations.get(x, x) for x in dispatch.allocations])
            dispatches.append(Dispatch(dispatch.kernel, operands, blocks[:size], group_count, label, flops))
            blocks = blocks[size:]
        return dispatches

    @functools.cached_property
    def _evaluate_details(self) -> Callable[..., Any]:
        details = (
            tuple([x.nbytes for x in self.operand_indices]),
            tuple([(x.group_count, x.flops) for x in self.dispatches]),
        )
        return generate_function(self.table, details) if self.table else lambda *_: details


def _assign_slots(dispatches: Sequence[Dispatch], arguments: Sequence[Allocation]) -> list[list[Allocation]]:
    """Group the scratch allocations, so that those of a group have disjoint lifetimes and similar sizes."""
    scratch = {x for dispatch in dispatches for x in dispatch.allocations if not x.resource}.difference(arguments)
    if len(scratch) < 2:
        return [[x] for x in scratch]
    samples = {x: Allocation(get_value(x.nbytes)) for dispatch in dispatches for x in dispatch.allocations}
    sampled = [x._replace(allocations=tuple(map(samples.__getitem__, x.allocations))) for x in dispatches]
    lifetimes = compute_lifetimes(sampled, ())
    slots: list[list[Allocation]] = []
    for allocation, sample in samples.items():
        if allocation in scratch:
            free_slots = [slot for slot in slots if lifetimes[samples[slot[-1]]][1] < lifetimes[sample][0]]
            if not free_slots:
                slots.append([])
            min(
                free_slots or slots[-1:], key=lambda slot: slot and abs(samples[slot[-1]].nbytes - sample.nbytes)
            ).append(allocation)
    return slots
