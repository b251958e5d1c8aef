"""Uniform buffers. NVIDIA lets a write from the host overtake queued shaders, so one is reused only after a fence."""

from collections import deque
from typing import Any

from glbackend.gl import labels
from glbackend.gl.queue import Queue

_MIN_BYTES = 2**13
_MAX_IDLE_COUNT = 64


class UniformPool:
    """Recycles uniform buffers, since deleting one takes a driver longer than a small model's run."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.released: deque[tuple[int, Any]] = deque()  # the queue's count and the buffer; finalizers append here

    def upload(self, data: bytes) -> "UniformBuffer":
        context, released = self.queue.context, self.released
        handle = None
        while released and handle is None:
            is_unused = released[0][0] <= self.queue.completed_count
            if not is_unused and len(released) <= _MAX_IDLE_COUNT:
                break
            _, handle = released.popleft()
            if not is_unused or handle.size < len(data) or len(released) >= _MAX_IDLE_COUNT:
                context.delete_object(handle.release)
                handle = None
        if handle is None:
            handle = context.moderngl.buffer(data.ljust(_MIN_BYTES, b"\0"))
            labels.label_object(context, labels.BUFFER, handle.glo)
            context.objects.add(handle.release)
        else:
            handle.write(data)
        return UniformBuffer(self, handle)


class UniformBuffer:
    """`bind_range` takes the binding point, an offset and a size."""

    def __init__(self, pool: UniformPool, handle: Any) -> None:
        self.bind_range = handle.mglo.bind_to_uniform_block
        self._handle, self._pool = handle, pool

    def __del__(self) -> None:
        if hasattr(self, "_pool"):  # KeyboardInterrupt may have ended __init__ early
            self._pool.released.append((self._pool.queue.submitted_count, self._handle))
