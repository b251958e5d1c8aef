"""Host memory that shaders can access, and multithreaded copies to and from it."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from glbackend.gl import api, labels, state
from glbackend.gl.context import Context

ByteArray = NDArray[np.uint8]

CHUNK_BYTES = 2**21
MIN_THREADED_BYTES = 2**22  # below this, waking a thread costs more than it saves
MAX_COPY_THREADS = 3  # in addition to the calling thread


def trim_host_heap() -> None:
    """Return freed heap memory to the system. glibc keeps blocks of up to 32 MiB, such as uploaded weights."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


class MappedBuffer:
    """A persistently mapped buffer in host memory. `bytes` is invalid once the context is closed."""

    def __init__(self, context: Context, nbytes: int) -> None:
        access = api.MAP_READ | api.MAP_WRITE | api.MAP_PERSISTENT | api.MAP_COHERENT
        self.handle = context.moderngl.buffer(reserve=nbytes)
        labels.label_object(context, labels.BUFFER, self.handle.glo)
        context.objects.add(self.handle.release)
        with state.bind_buffer(context.gl, api.COPY_WRITE_BUFFER, self.handle.glo):
            context.gl.BufferStorage(api.COPY_WRITE_BUFFER, nbytes, None, access | api.CLIENT_STORAGE)
            address = context.gl.MapBufferRange(api.COPY_WRITE_BUFFER, 0, nbytes, access)
        context.check_error("mapping host memory")
        self.bytes: ByteArray = np.ctypeslib.as_array((ctypes.c_ubyte * nbytes).from_address(address))


class ParallelCopier:
    """Copies large arrays on several threads, since one thread is slower than the bus. NumPy releases the GIL."""

    def __init__(self) -> None:
        self._thread_count = min(MAX_COPY_THREADS, (os.cpu_count() or 1) - 1)
        self._executor = ThreadPoolExecutor(self._thread_count or 1, "glbackend-copy")

    def copy_chunks(self, target: ByteArray, source: ByteArray) -> Iterator[tuple[int, int]]:
        """Copy `source` to `target`, and yield the start and the size of each chunk once it is copied."""
        size = source.size
        if size <= CHUNK_BYTES:
            target[:] = source
            yield 0, size
            return

        def copy_chunk(start: int) -> tuple[int, int]:
            target[start : start + CHUNK_BYTES] = source[start : start + CHUNK_BYTES]
            return start, min(CHUNK_BYTES, size - start)

        remaining_starts = range(CHUNK_BYTES, size, CHUNK_BYTES)
        copies: Iterator[tuple[int, int]] = map(copy_chunk, remaining_starts)
        if size >= MIN_THREADED_BYTES and self._thread_count:
            with contextlib.suppress(RuntimeError):  # executors accept no work once the main thread has ended
                copies = self._executor.map(copy_chunk, remaining_starts)
        yield copy_chunk(0)
        yield from copies

    def close(self) -> None:
        """Wait for the threads, which may still be writing mapped memory after an interruption."""
        self._executor.shutdown()
