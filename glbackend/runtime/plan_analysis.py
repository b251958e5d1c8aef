"""What a plan derives from its dispatches: its outputs, its live dispatches, its memory and its data flow."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from glbackend.core.tensor import Tensor
from glbackend.core.tuple_getter import TupleGetter, make_tuple_getter
from glbackend.gl.dispatch import BufferOffset, Dispatch
from glbackend.gl.memory import Allocation
from glbackend.runtime.memory_planner import Arena, compute_lifetimes, plan_compact_memory, plan_memory
from glbackend.runtime.runtime import Runtime


class OutputSources(NamedTuple):
    """An output is allocated by each run, is a view of an input or of another output, or is a constant."""

    arguments: list[Allocation]  # the inputs, then the outputs that each run allocates
    constants: list[Allocation]
    get_outputs: TupleGetter  # from `arguments` followed by `constants`
    owned_indices: list[int]  # of the outputs that each run allocates


class DataFlow(NamedTuple):
    """The getters select from a replay's arguments followed by `persistent`."""

    persistent: list[Allocation]  # the other allocations that dispatches use and that outlive a run
    get_read: TupleGetter
    get_written: TupleGetter


def resolve_outputs(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> OutputSources:
    allocations = [y.allocation for y in outputs]
    arguments = list(dict.fromkeys([*[x.allocation for x in inputs], *[y for y in allocations if y.resource is None]]))
    constants = [y for y in allocations if y.resource is not None]
    argument_indices = {allocation: index for index, allocation in enumerate(arguments + constants)}
    indices = [argument_indices[y] for y in allocations]
    owned_indices = [k for k, index in enumerate(indices) if len(inputs) <= index < len(arguments)]
    return OutputSources(arguments, constants, make_tuple_getter(*indices), owned_indices)


def make_output_merger(outputs: Sequence[object]) -> TupleGetter:
    """Return the getter of `outputs` from those that are tensors, followed by the others."""
    order = sorted(range(len(outputs)), key=lambda index: not isinstance(outputs[index], Tensor))
    return make_tuple_getter(*sorted(range(len(outputs)), key=order.__getitem__))


def remove_dead_dispatches(dispatches: Sequence[Dispatch], arguments: Sequence[Allocation]) -> list[Dispatch]:
    """Remove the dispatches whose results nothing reads, as when a graph uses only a value's shape."""
    live = set(arguments)
    kept = []
    for dispatch in reversed(dispatches):
        for allocation in dispatch.allocations[dispatch.kernel.read_count :]:
            if allocation in live or allocation.resource is not None:
                live.update(dispatch.allocations)
                kept.append(dispatch)
                break
    return kept[::-1]


def assign_buffer_offsets(
    backend: Runtime, arena: Arena, dispatches: Sequence[Dispatch], arguments: Iterable[Allocation]
) -> dict[Allocation, BufferOffset]:
    """Locate in `arena` the virtual allocations that are not `arguments`, and enlarge it if they need that."""
    excluded, alignment = set(arguments), backend.device.alignment
    lifetimes = compute_lifetimes(dispatches, excluded)
    for image in [allocation for allocation in lifetimes if allocation.image]:
        backend.pool.assign_resource(image)  # a texture cannot be part of a chunk
        del lifetimes[image]
    # Any plan that fits will do, so the search for a compact one is needed only if the arena may grow.
    memory_plan = plan_memory(lifetimes, alignment) if arena.chunks or not lifetimes else None
    if memory_plan is None or not arena.has_capacity(memory_plan.chunk_sizes):
        memory_plan = plan_compact_memory(dispatches, excluded, alignment)
    arena.reserve(memory_plan.chunk_sizes)
    return {x: (arena.chunks[chunk], offset) for x, (chunk, offset) in memory_plan.offsets.items()}


def find_error_flags(backend: Runtime, dispatches: Sequence[Dispatch]) -> list[Allocation]:
    """Return the error flag's placeholder, if a dispatch declares it."""
    if (placeholder := backend.device_errors.flag_placeholder) is None:
        return []
    flag = placeholder.allocation
    return [flag] if any(flag in dispatch.allocations for dispatch in dispatches) else []


def allows_deferral(backend: Runtime, dispatches: Sequence[Dispatch], inputs: Sequence[Allocation]) -> bool:
    """Whether `dispatches` write only allocations of their own, and so need no error flag."""
    written = (x for dispatch in dispatches for x in dispatch.allocations[dispatch.kernel.read_count :])
    return not backend.device.checked and not any(x.resource or x in inputs for x in written)


def make_data_flow(
    arguments: list[Allocation], read: Set[Allocation], written: Set[Allocation], transient: Iterable[Allocation]
) -> DataFlow:
    """The allocations of `transient`, like scratch images, have a resource but hold nothing of an earlier run."""
    persistent = list((read | written) - {*arguments, *transient, *(x for x in written if x.image)})
    operands = arguments + persistent
    get_read, get_written = (
        make_tuple_getter(*[index for index, x in enumerate(operands) if x in used]) for used in (read, written)
    )
    return DataFlow(persistent, get_read, get_written)
