"""Detects missing memory barriers in the validation mode.

It shares nothing with the code that inserts barriers: it observes the GL calls, and queries the driver's bindings.
"""

import ctypes
from collections.abc import Iterable
from typing import NamedTuple

from glbackend.errors import CheckError
from glbackend.gl import api
from glbackend.gl.dispatch import Binding

# The barrier bits that SSBO, image and host accesses need.
_STORAGE_BARRIER, _IMAGE_BARRIER, BUFFER_UPDATE_BARRIER = 0x2000, 0x20, 0x200
_BARRIER_NAMES = {_STORAGE_BARRIER: "storage", _IMAGE_BARRIER: "image", BUFFER_UPDATE_BARRIER: "buffer update"}
_STORAGE_BUFFER_QUERIES = (0x90D3, 0x90D4, 0x90D5)  # the buffer's name, the start and the size
_BUFFER_TEXTURE_QUERIES = (0x8C2D, 0x919D, 0x919E)  # the same
_IMAGE_BINDING_NAME = 0x8F3A

ObjectId = tuple[bool, int]  # whether the object is a texture, and its GL name


class MemoryAccess(NamedTuple):
    """A read or a write of a byte range."""

    object_id: ObjectId
    start: int
    end: int
    writes: bool

    def conflicts_with(self, other: "MemoryAccess") -> bool:
        overlaps = self.object_id == other.object_id and self.start < other.end and other.start < self.end
        return overlaps and (self.writes or other.writes)


class BarrierValidator:
    """Records, for each barrier bit, the accesses since the last such barrier and the shader that made each."""

    def __init__(self, gl: api.Functions) -> None:
        self._gl = gl
        self._tracked_objects: set[ObjectId] = set()  # all but the staging ring, which fences synchronise
        self._accesses_since: dict[int, dict[ObjectId, dict[MemoryAccess, str]]] = {bit: {} for bit in _BARRIER_NAMES}

    def record_barrier(self, bits: int) -> None:
        for bit, accesses in self._accesses_since.items():
            if bits & bit:
                accesses.clear()

    def track_object(self, object_id: ObjectId) -> None:
        """Start to track a new object, which may reuse the name of a deleted one."""
        self._tracked_objects.add(object_id)
        for accesses in self._accesses_since.values():
            accesses.pop(object_id, None)

    def record_dispatch(self, bindings: Iterable[Binding], description: str) -> None:
        """Check and record the accesses of the dispatch that is about to be issued."""
        bound = [(binding, self._query_access(binding)) for binding in bindings if binding.kind != "external_sampler"]
        bound = [
            (binding, access)
            for binding, access in bound
            if binding.kind == "external_image" or access.object_id in self._tracked_objects
        ]
        for binding, access in bound:
            self.check_access(access, _STORAGE_BARRIER if binding.kind == "buffer" else _IMAGE_BARRIER, description)
            for other, other_access in bound:
                if other.operand_index != binding.operand_index and access.conflicts_with(other_access):
                    raise CheckError(f"{description} writes memory that it also has under another name")
        for accesses in self._accesses_since.values():
            for _, access in bound:
                accesses.setdefault(access.object_id, {})[access] = description

    def check_access(self, access: MemoryAccess, barrier_bit: int, description: str) -> None:
        """Raise `CheckError` if `access` conflicts with one since the last barrier that had `barrier_bit`."""
        for earlier, earlier_description in self._accesses_since[barrier_bit].get(access.object_id, {}).items():
            if access.conflicts_with(earlier):
                action, earlier_action = "writes" if access.writes else "reads", "wrote" if earlier.writes else "read"
                raise CheckError(
                    f"{description} {action} what {earlier_description} {earlier_action}, "
                    f"with no {_BARRIER_NAMES[barrier_bit]} barrier between them"
                )

    def _query_access(self, binding: Binding) -> MemoryAccess:
        gl = self._gl
        if binding.kind == "buffer":
            name, start, size = (gl.get_integer(query, binding.unit) for query in _STORAGE_BUFFER_QUERIES)
        elif binding.kind == "buffer_texture":
            gl.BindTexture(api.TEXTURE_BUFFER, gl.get_integer(_IMAGE_BINDING_NAME, binding.unit))
            name, start, size = map(self._get_buffer_texture_parameter, _BUFFER_TEXTURE_QUERIES)
        else:
            return MemoryAccess((True, gl.get_integer(_IMAGE_BINDING_NAME, binding.unit)), 0, 1, binding.writes)
        return MemoryAccess((False, name), start, start + size, binding.writes)

    def _get_buffer_texture_parameter(self, query: int) -> int:
        value = ctypes.c_int()
        self._gl.GetTexLevelParameteriv(api.TEXTURE_BUFFER, 0, query, ctypes.byref(value))
        return value.value
