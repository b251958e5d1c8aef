"""The GL calls that bind kernels to their operands, and the hazards between the byte ranges of those operands."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

from glbackend.gl import api
from glbackend.gl.api import Call
from glbackend.gl.context import Context
from glbackend.gl.dispatch import Binding, BufferOffset, Kernel
from glbackend.gl.memory import Allocation, BufferTexture, ExternalResource, Resource
from glbackend.gl.programs import Program
from glbackend.gl.queue import Queue

_ByteRange = tuple[Allocation, int, int]  # the allocation that owns the bytes, their start and their end

_MAX_TRACKED_ALLOCATIONS = 64  # bounds the cost of hazard detection


class BindingTable:
    """Makes the binds for one memory plan, which several command lists may share.

    `arguments` are the virtual allocations that each run binds anew. `buffer_offsets` locates all other virtual ones.
    The calls that bind arguments, and `barrier`, are lists that are updated in place.
    """

    def __init__(
        self, queue: Queue, arguments: Sequence[Allocation], buffer_offsets: Mapping[Allocation, BufferOffset]
    ) -> None:
        self.queue, self._context = queue, queue.context
        self.barrier: Any = [queue.context.gl.MemoryBarrier, (api.STORAGE_BARRIER,)]
        self.read_allocations: set[Allocation] = set()  # the arguments and the other buffers and textures that it binds
        self.written_allocations: set[Allocation] = set()
        self._ranges = _ByteRanges(
            {x: (buffer, start, start + x.nbytes) for x, (buffer, start) in buffer_offsets.items()}
        )
        self._argument_indices = {allocation: index for index, allocation in enumerate(arguments)}
        self._program_binds: dict[Program, Call] = {}
        self._binds: dict[tuple[Binding, _ByteRange], Call] = {}  # structurally identical layers bind the same ranges
        self._argument_binds: list[tuple[list[Any], int, Binding]] = []  # each call with its argument's index
        self._argument_resources: list[Any] | None = None  # those that the calls bind now
        self._buffer_textures: list[BufferTexture] = []
        self._reads: set[Resource] = set()
        self._writes: set[Resource] = set()
        self._written_arguments: set[int] = set()
        self._external_uses: set[tuple[ExternalResource, bool]] = set()  # each with whether it is written

    def make_binds(
        self, kernel: Kernel, allocations: Sequence[Allocation], untracked: Set[Allocation] = frozenset()
    ) -> list[Call]:
        """Finish compiling `kernel`, and return the calls that bind it and `allocations`.

        The table keeps no reference to the constants in `untracked`: a command list must list them as its own.
        """
        calls = [self._program_binds.get(kernel.program) or self._add_program(kernel)]
        for binding in kernel.bindings:
            allocation = allocations[binding.operand_index]
            if allocation in untracked:
                calls.append(_make_resource_bind(self._context, binding, allocation.resource))
                continue
            if (bind := self._binds.get(key := (binding, self._ranges[allocation]))) is None:
                bind = self._binds[key] = self._make_range_bind(*key)
            calls.append(bind)
        return calls

    def bind_arguments(self, resources: list[Any]) -> tuple[Set[Resource], Set[Resource]]:
        """Update the calls that bind arguments, and return the resources that a run then reads and writes.

        An argument that the next calls do not use may be None.
        """
        if resources != self._argument_resources:
            previous = self._argument_resources or [None] * len(resources)
            self._argument_resources = None  # KeyboardInterrupt may leave the calls partly updated
            for call, argument_index, binding in self._argument_binds:
                if (resource := resources[argument_index]) is not previous[argument_index] and resource is not None:
                    call[:] = _make_resource_bind(self._context, binding, resource)
            writes = self._writes.union([resources[index] for index in self._written_arguments])
            self._accessed_resources = self._reads.union(resources), writes
            self._argument_resources = resources
        return self._accessed_resources

    def prepare_external_resources(self, allocations: Sequence[Allocation]) -> Set[tuple[ExternalResource, bool]]:
        """Call `before_use` of each external resource that a run with these arguments uses, and return those uses."""
        uses = self._external_uses
        if any(allocation.external for allocation in allocations):
            arguments = ((allocations[index].external, binding.writes) for _, index, binding in self._argument_binds)
            uses = uses.union((external, writes) for external, writes in arguments if external)
        for external in {external for external, _ in uses}:
            external.before_use((external, False) in uses, (external, True) in uses)
        return uses

    def make_hazard_tracker(self) -> "HazardTracker":
        return HazardTracker(self._ranges)

    def _add_program(self, kernel: Kernel) -> Call:
        kernel.program.wait()
        self._context.reserve_units({(binding.kind, binding.unit) for binding in kernel.bindings})
        if any(binding.kind != "buffer" for binding in kernel.bindings):
            self.barrier[1] = (api.STORAGE_BARRIER | api.IMAGE_ACCESS_BARRIER,)
        bind = self._program_binds[kernel.program] = self._context.gl.UseProgram, (kernel.program.handle,)
        return bind

    def _make_range_bind(self, binding: Binding, byte_range: _ByteRange) -> Any:
        owner, start, end = byte_range
        self._argument_resources = None
        (self.written_allocations if binding.writes else self.read_allocations).add(owner)
        if (argument_index := self._argument_indices.get(owner)) is not None:
            call = [None, ()]  # until `bind_arguments`
            self._argument_binds.append((call, argument_index, binding))
            if binding.writes:
                self._written_arguments.add(argument_index)
            return call
        resource = owner.resource
        assert resource is not None
        if owner.external:
            self._external_uses.add((owner.external, binding.writes))
        (self._writes if binding.writes else self._reads).add(resource)
        if start == 0 and end == owner.nbytes:
            return _make_resource_bind(self._context, binding, resource)
        if binding.kind == "buffer":
            nbytes = min(end - start, self._context.device.max_buffer_bytes)
            return resource.handle.mglo.bind_to_storage_buffer, (binding.unit, start, nbytes)
        self._buffer_textures.append(BufferTexture(self._context, resource, binding.image_format, start, end - start))
        return _make_image_bind(self._context, binding, self._buffer_textures[-1].name)


def _make_resource_bind(context: Context, binding: Binding, resource: Any) -> Call:
    """Return the call that binds `resource` from its first byte."""
    if binding.kind == "buffer":
        nbytes, max_bytes = resource.nbytes, context.device.max_buffer_bytes
        return resource.handle.mglo.bind_to_storage_buffer, (
            binding.unit,
            0,
            nbytes if nbytes < max_bytes else max_bytes,
        )
    if binding.kind == "image":
        return _make_image_bind(context, binding, resource.handle.glo)
    if binding.kind == "external_sampler":
        return resource.handle.bind_sampler, ()
    if binding.kind == "external_image":
        return resource.handle.bind_image, (binding.unit,)
    textures, image_format = resource.buffer_textures, binding.image_format
    if image_format not in textures:
        textures[image_format] = BufferTexture(context, resource, image_format, 0, resource.nbytes)
    return _make_image_bind(context, binding, textures[image_format].name)


def _make_image_bind(context: Context, binding: Binding, texture_name: int) -> Call:
    access = api.READ_WRITE if binding.writes else api.READ_ONLY
    image_format = api.IMAGE_FORMATS[binding.image_format]
    return context.gl.BindImageTexture, (binding.unit, texture_name, 0, 0, 0, access, image_format)


class _ByteRanges(dict[Allocation, _ByteRange]):
    """The bytes that each allocation occupies. By default they are the whole of its own resource."""

    def __missing__(self, allocation: Allocation) -> _ByteRange:
        byte_range = self[allocation] = allocation, 0, allocation.nbytes
        return byte_range


class HazardTracker:
    """Tracks the allocations that were accessed since the last barrier."""

    def __init__(self, ranges: _ByteRanges) -> None:
        self._ranges = ranges
        self._reads: tuple[Allocation, ...] = ()
        self._writes: tuple[Allocation, ...] = ()

    def record_accesses(self, reads: tuple[Allocation, ...], writes: tuple[Allocation, ...]) -> bool:
        """Record the accesses of the next dispatch, and return whether a barrier must precede it."""
        needs_barrier = (
            not set(reads).isdisjoint(self._writes)  # the most common hazard, and the cheapest to detect
            or len(self._reads) + len(self._writes) > _MAX_TRACKED_ALLOCATIONS
            or self._has_overlap(writes, self._writes + self._reads)
            or self._has_overlap(self._writes, reads)
        )
        if needs_barrier:
            self._reads, self._writes = reads, writes
        else:
            self._reads += reads
            self._writes += writes
        return needs_barrier

    def _has_overlap(self, allocations: tuple[Allocation, ...], others: tuple[Allocation, ...]) -> bool:
        get_range = self._ranges.__getitem__
        for owner, start, end in map(get_range, allocations):
            for other_owner, other_start, other_end in map(get_range, others):
                if owner is other_owner and start < other_end and other_start < end:
                    return True
        return False
