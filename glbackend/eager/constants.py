"""The arrays that a trace captures, and the keys by which traces that have equal arrays share a graph."""

import hashlib
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import validate_dtype


class Constant(NamedTuple):
    """An array at the time of its use in a trace."""

    array: NDArray[Any]  # a copy, or else read-only
    identity: Hashable = None  # of a read-only array

    def make_key(self) -> Hashable:
        """Return a key that is equal for interchangeable constants."""
        array = self.array
        return self.identity or (array.dtype, array.shape, hashlib.sha256(array.reshape(-1).view(np.uint8)).digest())


class ConstantRegistry:
    """Identifies the read-only arrays that have outlived a trace. Later traces neither copy nor hash those."""

    def __init__(self) -> None:
        # By the id of the array that owns the memory: a reference to it, and the key of each of its views.
        self._owners: dict[int, tuple[weakref.ref[NDArray[Any]], dict[Hashable, Hashable]]] = {}

    def capture_array(self, array: NDArray[Any]) -> Constant:
        dtype, owner = validate_dtype(array.dtype), array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if owner.flags.writeable or owner.base is not None or array.dtype != dtype:
            return Constant(array.astype(dtype, order="C"))
        if id(owner) not in self._owners or self._owners[id(owner)][0]() is not owner:
            self._owners[id(owner)] = weakref.ref(owner), {}
        keys, view = self._owners[id(owner)][1], (array.ctypes.data, array.shape, array.strides, dtype)
        if view not in keys:
            keys[view] = Constant(np.ascontiguousarray(array).reshape(array.shape)).make_key()
        return Constant(array, keys[view])

    def remove_freed_arrays(self) -> None:
        self._owners = {key: entry for key, entry in self._owners.items() if entry[0]() is not None}
