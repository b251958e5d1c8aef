"""Turns dispatches into a flat list of GL calls, with a memory barrier only where there is a hazard."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glbackend.gl.api import Call
from glbackend.gl.bindings import BindingTable
from glbackend.gl.dispatch import BufferOffset, Dispatch, fold_grid
from glbackend.gl.memory import Allocation
from glbackend.gl.uniforms import UniformBuffer, UniformPool

# The GPU starts only on a flush, and each costs it about 7 µs, so flush early and then at growing intervals.
FLUSH_AFTER_DISPATCH_COUNTS = frozenset(2**n - 4 for n in range(3, 18))

type DispatchListing = tuple[Sequence[Dispatch], Mapping[Allocation, BufferOffset]]


class CommandList:
    """The GL calls of a sequence of dispatches, which can be replayed.

    `calls` use `bindings`, `uniform_buffers` and `constants`. Only a profiler and the validation mode need
    `list_dispatches`, which returns the dispatches and the offsets of their virtual allocations.
    """

    def __init__(
        self,
        bindings: BindingTable,
        calls: list[Call],
        uniform_buffers: Sequence[UniformBuffer],
        list_dispatches: Callable[[], DispatchListing],
        constants: Sequence[Allocation] = (),
    ) -> None:
        self.bindings, self._queue, self._calls = bindings, bindings.queue, calls
        self._uniform_buffers, self._list_dispatches, self._constants = uniform_buffers, list_dispatches, constants
        if self._queue.validator:
            self._calls = [call for _, calls in self._calls_by_dispatch for call in calls]

    @property
    def barrier_count(self) -> int:
        return sum(call is self.bindings.barrier for call in self._calls)

    def run(self, allocations: Sequence[Allocation]) -> None:
        """Run with `allocations` as the arguments, and synchronise the external resources that are used."""
        queue = self._queue
        external_uses = self.bindings.prepare_external_resources(allocations) if queue.has_external_resources else ()
        self.replay([allocation.resource for allocation in allocations])
        if external_uses:
            queue.issue_full_barrier()
            for external, is_written in external_uses:
                if is_written:
                    external.after_write()

    def replay(self, resources: list[Any]) -> None:
        """Run with `resources` as the arguments, without synchronising external resources."""
        reads, writes = self.bindings.bind_arguments(resources)
        if self._constants:
            reads = reads | {constant.resource for constant in self._constants if constant.resource}
        self._queue.prepare_dispatches(reads, writes)
        if self._queue.profiler is not None:
            for dispatch, calls in self._calls_by_dispatch:
                self._queue.profiler.time_dispatch(dispatch, calls)
        else:
            for function, arguments in self._calls:
                function(*arguments)

    @functools.cached_property
    def _calls_by_dispatch(self) -> list[tuple[Dispatch, list[Call]]]:
        dispatches, buffer_offsets = self._list_dispatches()
        validator, launch = self._queue.validator, self._queue.context.gl.DispatchCompute
        instrument_launch = validator and validator.make_launch_instrumenter(dispatches, buffer_offsets)
        groups: list[list[Call]] = [[]]
        for call in self._calls:
            if call[0] is launch:
                groups[-1] += instrument_launch(len(groups) - 1, call) if instrument_launch else [call]
                groups.append([])
            else:
                groups[-1].append(call)
        return list(zip(dispatches, groups[:-1], strict=True))


def build_command_list(
    uniforms: UniformPool,
    dispatches: Sequence[Dispatch],
    arguments: Sequence[Allocation],
    buffer_offsets: Mapping[Allocation, BufferOffset],
) -> CommandList:
    """`BindingTable` describes `arguments` and `buffer_offsets`."""
    queue = uniforms.queue
    gl, max_groups = queue.context.gl, queue.context.device.max_groups
    bindings = BindingTable(queue, arguments, buffer_offsets)
    uniform_buffers, uniform_binds = _upload_uniforms(uniforms, dispatches)
    hazards = bindings.make_hazard_tracker()
    calls: list[Call] = []
    for count, (kernel, allocations, uniform_data, group_count, *_) in enumerate(dispatches):
        if count in FLUSH_AFTER_DISPATCH_COUNTS:
            calls.append((gl.Flush, ()))
        if hazards.record_accesses(allocations[: kernel.read_count], allocations[kernel.read_count :]):
            calls.append(bindings.barrier)
        binds = bindings.make_binds(kernel, allocations)
        calls += binds[1:] if count and kernel.program is dispatches[count - 1].kernel.program else binds
        calls += uniform_binds[uniform_data], (gl.DispatchCompute, fold_grid(group_count, max_groups))
    return CommandList(bindings, calls, uniform_buffers, lambda: (dispatches, buffer_offsets))


def _upload_uniforms(
    uniforms: UniformPool, dispatches: Sequence[Dispatch]
) -> tuple[list[UniformBuffer], dict[bytes, Call]]:
    """Put all uniform blocks in one buffer, and return it with the call that binds each block."""
    if not dispatches:
        return [], {}
    ranges: dict[bytes, tuple[int, int, int]] = {}
    data = bytearray()
    for block in dict.fromkeys([dispatch.uniform_data for dispatch in dispatches]):
        padding = -len(block) % uniforms.queue.context.device.alignment
        ranges[block] = 0, len(data), len(block) + padding
        data += block + bytes(padding)
    buffer = uniforms.upload(bytes(data))
    return [buffer], {block: (buffer.bind_range, arguments) for block, arguments in ranges.items()}
