"""Device buffers, uniform buffers and host arrays are reused, but never while they hold live data."""

import numpy as np

from glbackend import GLBackend
from glbackend.runtime.host_pool import HostPool

SHAPE, DTYPE = (300, 200), np.dtype("float32")


def test_host_memory_is_reused_only_after_the_last_view_is_dropped():
    pool = HostPool()
    array = pool.allocate(SHAPE, DTYPE)
    address, view = array.ctypes.data, array.T[5:].view(np.int32)
    del array
    assert not np.shares_memory(other := pool.allocate(SHAPE, DTYPE), view)
    del view
    assert pool.allocate((299, 190), DTYPE).ctypes.data == address != other.ctypes.data


def test_downloaded_arrays_are_independent_and_outlive_the_backend():
    with GLBackend() as backend:
        arrays = [backend.tensor(np.full(SHAPE, k, DTYPE)).numpy() for k in range(3)]
    arrays[0] += 10
    assert [np.unique(array).tolist() for array in arrays] == [[10], [1], [2]]


def test_idle_buffer_serves_a_size_of_at_least_half_its_own():
    with GLBackend() as backend:
        backend.empty(100_000)
        allocated_bytes = backend.pool.allocated_bytes
        assert backend.tensor(np.arange(60_000, dtype=DTYPE)).numpy().tolist() == list(range(60_000))
        assert backend.pool.allocated_bytes == allocated_bytes
        backend.empty(40_000)
        assert backend.pool.allocated_bytes > allocated_bytes


def test_uniform_buffer_is_reused_only_after_a_fence():
    def upload_uniforms():
        return backend.uniforms.upload(bytes(256)).bind_range.__self__

    with GLBackend() as backend, backend.context:
        backend.queue.submitted_count += 1
        first = upload_uniforms()
        assert upload_uniforms() is not first
        backend.finish()
        assert upload_uniforms() is first
