"""Uploads and downloads, through the driver and through the staging ring."""

import dataclasses
import gc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glbackend import DriverError, GLBackend
from glbackend.core.spec import DTYPES
from glbackend.gl import transfers
from tests.support.helpers import assert_same_bits, make_random_array

SMALL_RING_BYTES = 2**14


@pytest.fixture(autouse=True, params=[0, transfers.MAX_DIRECT_UPLOAD_BYTES], ids=["ring", "direct when idle"])
def upload_path(request, monkeypatch):
    monkeypatch.setattr(transfers, "MAX_DIRECT_UPLOAD_BYTES", request.param)


@pytest.fixture(scope="module")
def small_ring_backend(backend):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transfers, "RING_BYTES", SMALL_RING_BYTES)
        small_ring = GLBackend(dataclasses.replace(backend.device, software=False))
    with small_ring:
        assert isinstance(small_ring.transfers, transfers.MappedTransfers)
        yield small_ring


@pytest.fixture(scope="module")
def unmapped_backend(backend):
    extensions = backend.device.extensions - {"GL_ARB_buffer_storage"}
    with GLBackend(dataclasses.replace(backend.device, software=False, extensions=extensions)) as unmapped:
        assert not isinstance(unmapped.transfers, transfers.MappedTransfers)
        yield unmapped


@pytest.mark.parametrize("dtype", sorted(DTYPES, key=str), ids=str)
def test_round_trip_preserves_bits(any_backend, rng, dtype):
    arrays = [make_random_array(rng, shape, dtype) for shape in [(), (0, 3), (1,), (3, 7), (4099,)]]
    for actual, expected in zip(any_backend.read([any_backend.tensor(x) for x in arrays]), arrays, strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("size", [2**20 + 3, 5 * 2**20 + 1, transfers.RING_BYTES + 12345])
def test_round_trip_preserves_arrays_of_many_chunks(any_backend, rng, size):
    array = np.frombuffer(rng.bytes(size), np.uint8)
    assert_same_bits(any_backend.tensor(array).numpy(), array)


def test_upload_accepts_strided_and_byte_swapped_arrays(any_backend, rng):
    array = make_random_array(rng, (6, 10))
    for variant in (array.T, array[::-1, ::3], array.astype(">f4"), np.broadcast_to(array[0], (4, 10))):
        np.testing.assert_array_equal(any_backend.tensor(variant).numpy(), variant)


def test_array_can_be_modified_right_after_upload(any_backend):
    array = np.zeros(300_000, np.int32)
    tensors = []
    for value in range(5):
        array[:] = value
        tensors.append(any_backend.tensor(array))
    assert [np.unique(x).tolist() for x in any_backend.read(tensors)] == [[value] for value in range(5)]


@given(st.lists(st.tuples(st.integers(1, 2 * SMALL_RING_BYTES), st.booleans()), min_size=1, max_size=12))
def test_downloads_are_correct_when_the_ring_wraps_around(small_ring_backend, downloads):
    rng, pending = np.random.default_rng(0), []
    with small_ring_backend.context:
        for size, should_wait in downloads:
            expected, actual = make_random_array(rng, size, np.uint8), np.empty(size, np.uint8)
            batch = small_ring_backend.transfers.download([(small_ring_backend.tensor(expected).allocation, actual)])
            pending.append((batch, actual, expected))
            if should_wait:
                small_ring_backend.transfers.wait_for_batch(batch)
        for batch, actual, expected in reversed(pending):
            assert small_ring_backend.transfers.wait_for_batch(batch)
            assert_same_bits(actual, expected)


def test_gpu_without_persistent_mapping_uses_driver_transfers(unmapped_backend, rng):
    array = make_random_array(rng, (2, 5, 3))
    assert_same_bits(unmapped_backend.tensor(array, "image").numpy(), array)


@pytest.mark.parametrize("size", [1, 7, 4099])
def test_shaders_see_an_upload_to_a_buffer_that_was_downloaded(unmapped_backend, rng, size):
    x = unmapped_backend.empty(size, np.uint8)
    for _ in range(50):
        array = make_random_array(rng, size, np.uint8)
        x.write(array)
        assert_same_bits(unmapped_backend.clone(x).numpy(), array)
        assert_same_bits(x.numpy(), array)


def test_allocation_collected_in_a_reference_cycle_is_reusable(any_backend, rng):
    array = make_random_array(rng, (5, 77))
    for _ in range(3):
        cycle = [any_backend.tensor(array), any_backend.empty(array.shape)]
        any_backend.copy(*cycle)
        assert_same_bits(cycle[1].numpy(), array)
        cycle.append(cycle)
        del cycle
        gc.collect()


def test_upload_is_ordered_after_queued_reads(any_backend):
    x = any_backend.empty(2**16, np.int32)
    copies = []
    for iteration in range(40):
        x.write(np.full(x.shape, iteration, np.int32))
        copies.append(any_backend.clone(x))
        if iteration % 7 == 0:
            any_backend.finish()
    assert [np.unique(copy).tolist() for copy in any_backend.read(copies)] == [[iteration] for iteration in range(40)]


def test_upload_is_ordered_after_long_running_dispatches(any_backend):
    x = any_backend.empty(100_000, np.int32)
    large_tensors = [any_backend.empty(2**12 if "llvmpipe" in any_backend.device.name else 2**24) for _ in range(2)]
    copies = []
    for iteration in range(9):
        if iteration % 3 == 0:
            any_backend.read(copies)  # the next upload finds the device idle
        x.write(np.full(x.shape, iteration, np.int32))
        for _ in range(20):
            any_backend.copy(*large_tensors)
        copies.append(any_backend.clone(x))
    assert [np.unique(copy).tolist() for copy in any_backend.read(copies)] == [[iteration] for iteration in range(9)]


def test_download_from_a_lost_context_raises(backend, monkeypatch):
    with GLBackend(dataclasses.replace(backend.device, software=False)) as lost_backend:
        x = lost_backend.tensor(np.arange(3))
        np.testing.assert_array_equal(x.numpy(), [0, 1, 2])
        monkeypatch.setattr(lost_backend.context.gl, "DispatchCompute", lambda *_: None)
        for _ in range(2):
            with pytest.raises(DriverError, match="reset"):
                x.numpy()
