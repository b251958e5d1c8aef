"""Uploading weights so that the host is left without a copy of them."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from glbackend.gl.staging import trim_host_heap
from glbackend.runtime.runtime import Runtime

_MIN_WEIGHT_BYTES = 2**21  # fewer do not repay trimming the heap


@contextlib.contextmanager
def stage_weight_uploads(backend: Runtime, constants: Iterable[object]) -> Iterator[None]:
    """A block that uploads or consumes the host arrays among `constants`.

    NVIDIA's driver mallocs a shadow copy of every buffer. It becomes resident if the driver's own upload fills it, or
    if it gets the pages of an array that was just freed. So uploads use the staging ring, and arrays are freed last.
    """
    arrays = [data for data in constants if isinstance(data, np.ndarray)]
    del constants
    if sum(array.nbytes for array in arrays) < _MIN_WEIGHT_BYTES:
        yield
        return
    trim_host_heap()
    try:
        backend.transfers.force_staging = True
        yield
    finally:
        backend.transfers.force_staging = False
    arrays.clear()
    backend.pool.trim()  # the buffers that held the weights before they were packed
    trim_host_heap()
