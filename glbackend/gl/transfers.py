"""Uploads and downloads between host arrays and buffers."""

import os
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.errors import DriverError
from glbackend.gl import api, state
from glbackend.gl.memory import Allocation, Resource
from glbackend.gl.programs import Program
from glbackend.gl.queue import NO_RESOURCES, Fence, Queue
from glbackend.gl.staging import ByteArray, MappedBuffer, ParallelCopier

RING_BYTES = 2**26
MAX_DIRECT_UPLOAD_BYTES = 2**22  # up to this size the driver's own upload is faster, if the queue is idle
MIN_FLUSH_BYTES = 2**16  # an upload this large is flushed, so that it runs while Python prepares the next call
_MAX_PENDING_BATCHES = 256  # bounds the fences of downloads that are never collected
_BYTES_PER_WORKGROUP = 256 * 16  # see lib/transfer.comp
# NVIDIA reports no error once a context is lost, and signals its fences. So a sentinel is written to the staging range
# before each download; if it remains, DriverError is raised.
_SENTINEL = os.urandom(16)

DownloadPairs = Sequence[tuple[Allocation, NDArray[Any]]]


class TransferBatch:
    """The transfers that one fence covers."""

    __slots__ = ("done", "downloads", "fence", "nbytes", "submitted_count")
    fence: Fence
    submitted_count: int  # that of the queue when the fence was inserted

    def __init__(self) -> None:
        self.downloads: list[tuple[ByteArray, int]] = []  # an array to fill, and the offset of its bytes in the ring
        self.nbytes = 0  # reserved in the ring
        self.done = False


class Transfers:
    """Synchronous transfers through the driver's own calls: for software renderers, and without persistent mapping.

    Arrays must be C-contiguous, and every method must be called inside the context scope.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self.force_staging = False  # whether every upload goes through the staging ring, if there is one

    def upload(self, allocation: Allocation, array: NDArray[Any]) -> None:
        """Queue a copy of `array` to `allocation`. The array may be modified as soon as this returns."""
        self._queue.prepare_transfer()
        if self._queue.completed_count != self._queue.submitted_count:
            self._queue.finish()  # NVIDIA lets the write overtake queued shaders that read the buffer
        _get_buffer(allocation).handle.write(_view_as_bytes(array))

    def download(self, pairs: DownloadPairs) -> TransferBatch:
        """Start to copy each allocation's current contents to its array. They are valid after `wait_for_batch`."""
        self._queue.prepare_transfer()
        self._queue.finish()  # the read would wait too, but with the GIL held
        for allocation, array in pairs:
            self._read_buffer(_get_buffer(allocation).handle, _view_as_bytes(array))
        batch = TransferBatch()
        batch.done = True
        return batch

    def wait_for_batch(self, batch: TransferBatch, timeout_ns: int | None = None) -> bool:
        """Wait for a download, and return whether it completed before the timeout."""
        return True

    def close(self) -> None:
        pass

    def _read_buffer(self, buffer: Any, data: ByteArray) -> None:
        """A GPU's buffer is read through a copy: once NVIDIA has mapped it, shaders may miss later uploads to it."""
        context = self._queue.context
        if context.device.software:
            buffer.read_into(data, data.size)
            return
        copy = context.moderngl.buffer(reserve=data.size)
        try:
            gl = context.gl
            with (
                state.bind_buffer(gl, api.COPY_READ_BUFFER, buffer.glo),
                state.bind_buffer(gl, api.COPY_WRITE_BUFFER, copy.glo),
            ):
                gl.CopyBufferSubData(api.COPY_READ_BUFFER, api.COPY_WRITE_BUFFER, 0, 0, data.size)
            copy.read_into(data)
        finally:
            copy.release()


class MappedTransfers(Transfers):
    """Transfers through a persistently mapped ring buffer. A shader copies, so they never wait for queued work."""

    def __init__(self, queue: Queue, program: Program) -> None:
        super().__init__(queue)
        self._gl, self._program = queue.context.gl, program
        self._capacity, self._alignment = RING_BYTES, queue.context.device.alignment
        self._segment_bytes = self._capacity // 4  # larger arrays are transferred in segments
        self._ring = MappedBuffer(queue.context, self._capacity)
        self._copier = ParallelCopier()
        self._head = 0  # the offset of the next free byte
        self._reserved_bytes = 0  # those before the head, wrapping around, that the GPU or a download still needs
        self._current_batch = TransferBatch()
        self._pending_batches: deque[TransferBatch] = deque()  # those with a fence, oldest first

    def upload(self, allocation: Allocation, array: NDArray[Any]) -> None:
        queue = self._queue
        is_idle = queue.completed_count == queue.submitted_count
        if is_idle and array.nbytes <= MAX_DIRECT_UPLOAD_BYTES and not self.force_staging:
            super().upload(allocation, array)
            return
        resource, data = _get_buffer(allocation), _view_as_bytes(array)
        queue.prepare_dispatches(NO_RESOURCES, {resource})
        for start in range(0, data.size, self._segment_bytes):
            segment = data[start : start + self._segment_bytes]
            ring_offset = self._reserve_range(segment.size)
            staging = self._ring.bytes[ring_offset : ring_offset + segment.size]
            for offset, nbytes in self._copier.copy_chunks(staging, segment):
                self._dispatch_copy(self._ring.handle, ring_offset + offset, resource.handle, start + offset, nbytes)
                if nbytes >= MIN_FLUSH_BYTES:
                    self._gl.Flush()
        if self._current_batch.nbytes >= self._segment_bytes:
            self._submit_batch()

    def download(self, pairs: DownloadPairs) -> TransferBatch:
        self._queue.prepare_dispatches({_get_buffer(allocation) for allocation, _ in pairs}, NO_RESOURCES)
        for allocation, array in pairs:
            buffer, data = _get_buffer(allocation).handle, _view_as_bytes(array)
            for start in range(0, data.size, self._segment_bytes):
                segment = data[start : start + self._segment_bytes]
                ring_offset = self._reserve_range(segment.size)
                self._ring.bytes.data[ring_offset : ring_offset + len(_SENTINEL)] = _SENTINEL
                self._dispatch_copy(buffer, start, self._ring.handle, ring_offset, segment.size)
                self._current_batch.downloads.append((segment, ring_offset))
        batch = self._submit_batch()
        if len(self._pending_batches) > _MAX_PENDING_BATCHES:
            self._retire_oldest_batch(None)
        return batch

    def wait_for_batch(self, batch: TransferBatch, timeout_ns: int | None = None) -> bool:
        while not batch.done:
            if not self._retire_oldest_batch(timeout_ns):
                return False
        return True

    def close(self) -> None:
        self._copier.close()

    def _dispatch_copy(self, source: Any, source_offset: int, target: Any, target_offset: int, nbytes: int) -> None:
        """Copy `nbytes`, rounded up to a multiple of 16. Buffers and reserved ranges are padded to that."""
        gl, vec4_count = self._gl, (nbytes + 15) >> 4
        self._queue.submitted_count += 1  # a fence may have been inserted since `prepare_dispatches`
        self._program.wait()
        gl.UseProgram(self._program.handle)
        gl.Uniform1i(0, vec4_count)
        source.mglo.bind_to_storage_buffer(0, source_offset, vec4_count << 4)
        target.mglo.bind_to_storage_buffer(1, target_offset, vec4_count << 4)
        gl.DispatchCompute(int(-(-nbytes // _BYTES_PER_WORKGROUP)), 1, 1)

    def _reserve_range(self, nbytes: int) -> int:
        """Return the offset of `nbytes` contiguous bytes of the ring, retiring batches until they are free."""
        nbytes += -nbytes % self._alignment
        while True:
            if not self._reserved_bytes:
                self._head = 0  # the start of the ring is the most likely to be in the CPU's cache
            skipped_bytes = self._capacity - self._head if self._head + nbytes > self._capacity else 0
            if self._reserved_bytes + skipped_bytes + nbytes <= self._capacity:
                break
            if not self._pending_batches:
                self._submit_batch()
            self._retire_oldest_batch(None)
        offset = (self._head + skipped_bytes) % self._capacity
        self._head = offset + nbytes
        self._reserved_bytes += skipped_bytes + nbytes
        self._current_batch.nbytes += skipped_bytes + nbytes
        return offset

    def _submit_batch(self) -> TransferBatch:
        """End the current batch with a fence, and return it."""
        batch = self._current_batch
        if batch.downloads:
            self._gl.MemoryBarrier(api.MAPPED_BUFFER_BARRIER)
        batch.fence, batch.submitted_count = Fence(self._queue.context), self._queue.submitted_count
        self._current_batch = TransferBatch()
        self._pending_batches.append(batch)
        return batch

    def _retire_oldest_batch(self, timeout_ns: int | None) -> bool:
        """Wait for the oldest batch, fill its arrays and free its range of the ring. Return False on a timeout."""
        batch = self._pending_batches[0]
        if not batch.fence.wait(timeout_ns):
            return False
        self._queue.completed_count = max(self._queue.completed_count, batch.submitted_count)
        for array, offset in batch.downloads:
            if self._ring.bytes.data[offset : offset + len(_SENTINEL)] == _SENTINEL:
                raise DriverError("the GPU no longer runs this backend's work, as after a reset; open a new backend")
            for _ in self._copier.copy_chunks(array, self._ring.bytes[offset : offset + array.size]):
                pass
        self._reserved_bytes -= batch.nbytes
        batch.downloads, batch.done = [], True
        self._pending_batches.popleft()  # last, since KeyboardInterrupt can be raised after any call
        return True


def _get_buffer(allocation: Allocation) -> Resource:
    assert allocation.resource is not None and allocation.image is None
    return allocation.resource


def _view_as_bytes(array: NDArray[Any]) -> ByteArray:
    return array.reshape(-1).view(np.uint8)
