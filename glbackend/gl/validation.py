"""The validation mode: poisons memory before its use, and raises the out-of-bounds accesses that shaders report.

Its own barriers bypass the `BarrierValidator`, so they cannot hide a missing one.
"""

import ctypes
import dataclasses
import functools
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glbackend.errors import CheckError
from glbackend.gl import api, labels, state
from glbackend.gl.api import Call
from glbackend.gl.barrier_validation import BUFFER_UPDATE_BARRIER, BarrierValidator, MemoryAccess
from glbackend.gl.context import Context
from glbackend.gl.device import Device
from glbackend.gl.dispatch import Binding, BufferOffset, Dispatch
from glbackend.gl.memory import Allocation, ImageShape, Pool, Resource
from glbackend.gl.queue import Queue

POISON = b"\xff"  # NaN in every float type, and −1 in every signed one
_RED_INTEGER, _UNSIGNED_BYTE, _MAX_STORAGE_BLOCKS = 0x8D94, 0x1401, 0x90DB
# The report and its error codes are defined in lib/validation/report.glsl.
_REPORT = struct.Struct("4i")
_LOOP_LIMIT_EXCEEDED = 1
_TRANSFER_BINDINGS = (Binding(0, "buffer", 0, "", False), Binding(1, "buffer", 1, "", True))  # of lib/transfer.comp

_BufferRange = tuple[Allocation, int, int]  # a buffer, a start and a byte count


def configure_device(context: Context, checked: bool) -> Device:
    """Return the context's device with `checked` set. The report takes one SSBO of each shader: unit `max_buffers`."""
    available_count = context.gl.get_integer(_MAX_STORAGE_BLOCKS) - checked
    max_buffers = min(context.device.max_buffers, available_count)
    return dataclasses.replace(context.device, checked=checked, max_buffers=max_buffers)


class Validator:
    """Intercepts a backend's barriers, dispatches and allocations. Use it inside the context scope."""

    def __init__(self, queue: Queue, pool: Pool) -> None:
        self._queue, self._context = queue, queue.context
        gl: Any = queue.context.gl
        self._gl, self._barrier_validator = gl, BarrierValidator(gl)
        self._driver_barrier, self._driver_dispatch = gl.MemoryBarrier, gl.DispatchCompute
        gl.MemoryBarrier, gl.DispatchCompute = self._on_barrier, self._on_dispatch
        pool.on_resource_assigned = self._on_resource_assigned
        self._report = self._context.moderngl.buffer(bytes(_REPORT.size))
        labels.label_object(self._context, labels.BUFFER, self._report.glo)
        self._context.objects.add(self._report.release)
        self._context.reserve_units([("buffer", self._context.device.max_buffers)])
        self._unchecked_dispatches: list[Dispatch] = []  # since the report was last read

    def make_launch_instrumenter(
        self, dispatches: Sequence[Dispatch], buffer_offsets: Mapping[Allocation, BufferOffset]
    ) -> Callable[[int, Call], list[Call]]:
        """Return a function from a dispatch's index and its glDispatchCompute call to the calls that validate it."""
        unused = dict(buffer_offsets)

        def instrument_launch(index: int, launch: Call) -> list[Call]:
            dispatch = dispatches[index]
            first_uses = [(*unused.pop(x), x.nbytes) for x in dispatch.allocations if x in unused]
            validated: Call = (self._run_dispatch, (dispatch, first_uses, launch[1]))
            return [validated, (self._check_report, ())] if index == len(dispatches) - 1 else [validated]

        return instrument_launch

    def _run_dispatch(self, dispatch: Dispatch, first_uses: Sequence[_BufferRange], grid: tuple[int, ...]) -> None:
        self._barrier_validator.record_dispatch(dispatch.kernel.bindings, _describe_dispatch(dispatch))
        for buffer, start, nbytes in first_uses:
            assert buffer.resource is not None
            self._fill_buffer(buffer.resource.handle, start, nbytes, POISON)
        values = [len(self._unchecked_dispatches), 2, *(allocation.nbytes for allocation in dispatch.allocations)]
        location = self._gl.GetUniformLocation(dispatch.kernel.program.handle, b"check_values")
        self._gl.Uniform1iv(location, len(values), (ctypes.c_int * len(values))(*values))
        self._report.bind_to_storage_buffer(self._context.device.max_buffers)
        self._unchecked_dispatches.append(dispatch)
        self._driver_dispatch(*grid)

    def _check_report(self) -> None:
        self._driver_barrier(api.ALL_BARRIERS)
        error_code, index, dispatch_index, thread = _REPORT.unpack(self._report.read())
        if error_code:
            self._fill_buffer(self._report, 0, _REPORT.size, b"\0")
        dispatches, self._unchecked_dispatches = self._unchecked_dispatches, []
        if error_code:
            dispatch = dispatches[dispatch_index]
            error = self._describe_error(dispatch, error_code, index)
            raise CheckError(f"thread {thread} of {_describe_dispatch(dispatch)} {error}")

    def _describe_error(self, dispatch: Dispatch, error_code: int, index: int) -> str:
        if error_code == _LOOP_LIMIT_EXCEEDED:
            device = self._context.device
            return f"ran over {device.loop_limit:,} loop iterations, after which {device.name} ends every loop early"
        operand_index = error_code // 4 - 1
        name = next(binding.name for binding in dispatch.kernel.bindings if binding.operand_index == operand_index)
        action, unit = "writes" if error_code & 2 else "reads", "vec4" if error_code & 1 else "element"
        nbytes = dispatch.allocations[operand_index].nbytes
        return f"{action} {unit} {index:,} of {name}, which is outside its {nbytes:,} bytes"

    def _on_barrier(self, bits: int) -> None:
        self._barrier_validator.record_barrier(bits)
        self._driver_barrier(bits)

    def _on_dispatch(self, *grid: int) -> None:
        """Only transfers call glDispatchCompute outside a command list."""
        self._barrier_validator.record_dispatch(_TRANSFER_BINDINGS, "a transfer")
        self._driver_dispatch(*grid)

    def _on_resource_assigned(self, resource: Resource, is_new: bool) -> None:
        handle, is_image = resource.handle, isinstance(resource.size_class, ImageShape)
        if is_new:
            self._barrier_validator.track_object((is_image, handle.glo))
        if is_image:
            self._driver_barrier(api.ALL_BARRIERS)
            self._context.moderngl.finish()
            with state.bind_pixel_unpack_buffer(self._gl, 0):
                handle.write(POISON * resource.nbytes)
            return
        if is_new:
            for method, writes in (("write", True), ("read_into", False)):
                access = MemoryAccess((False, handle.glo), 0, resource.nbytes, writes)
                setattr(handle, method, functools.partial(self._on_host_access, access, getattr(handle, method)))
        self._fill_buffer(handle, 0, resource.nbytes, POISON)
        self._queue.submitted_count += 1  # otherwise an upload might overtake the poison

    def _on_host_access(self, access: MemoryAccess, method: Callable[..., None], *arguments: Any) -> None:
        self._barrier_validator.check_access(access, BUFFER_UPDATE_BARRIER, "the host")
        method(*arguments)

    def _fill_buffer(self, buffer: Any, start: int, nbytes: int, byte: bytes) -> None:
        self._driver_barrier(api.ALL_BARRIERS)
        with state.bind_buffer(self._gl, api.COPY_WRITE_BUFFER, buffer.glo):
            arguments = api.IMAGE_FORMATS["r8ui"], start, nbytes, _RED_INTEGER, _UNSIGNED_BYTE
            self._gl.ClearBufferSubData(api.COPY_WRITE_BUFFER, *arguments, byte)
        self._driver_barrier(api.ALL_BARRIERS)


def _describe_dispatch(dispatch: Dispatch) -> str:
    return dispatch.kernel.program.name + (f" for {dispatch.label!r}" if dispatch.label else "")
