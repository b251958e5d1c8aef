"""Recycles the host memory of downloaded arrays. The page faults of new memory take longer than the download."""

import contextlib
import math
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.core.integer_math import next_power_of_two
from glbackend.core.spec import DType, Shape

_MIN_POOLED_BYTES, _MAX_POOLED_BYTES = 2**17, 2**27  # the C library recycles smaller blocks itself
_MAX_IDLE_BYTES, _MAX_IDLE_BLOCKS = 2**28, 32


class HostPool:
    """Arrays may be dropped on any thread and at any time, and may outlive the pool."""

    def __init__(self) -> None:
        self._idle: deque[NDArray[np.uint8]] = deque()  # the oldest first; only atomic operations modify it

    def allocate(self, shape: Shape, dtype: DType) -> NDArray[Any]:
        """Return an array with undefined contents."""
        nbytes = math.prod(shape) * dtype.itemsize
        if not _MIN_POOLED_BYTES <= nbytes <= _MAX_POOLED_BYTES:
            return np.empty(shape, dtype)
        block_size, block = next_power_of_two(nbytes), None
        with contextlib.suppress(IndexError):
            for _ in range(len(self._idle)):
                if (idle := self._idle.popleft()).size == block_size and block is None:
                    block = idle
                else:
                    self._idle.append(idle)
        return np.asarray(_Lease(self, np.empty(block_size, np.uint8) if block is None else block, shape, dtype))

    def release(self, block: NDArray[np.uint8]) -> None:
        self._idle.append(block)
        with contextlib.suppress(IndexError):
            while len(self._idle) > _MAX_IDLE_BLOCKS or sum(idle.size for idle in self._idle.copy()) > _MAX_IDLE_BYTES:
                self._idle.popleft()


class _Lease:
    """The base of one array and of all its views. When it is collected, its block becomes idle."""

    def __init__(self, pool: HostPool, block: NDArray[np.uint8], shape: Shape, dtype: DType) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": block.__array_interface__["data"],
            "shape": shape,
            "typestr": dtype.str,
        }
        self._block, self._pool = block, weakref.ref(pool)

    def __del__(self) -> None:
        if hasattr(self, "_pool") and (pool := self._pool()):  # KeyboardInterrupt may have ended __init__ early
            pool.release(self._block)
