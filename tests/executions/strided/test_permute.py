import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glbackend import GLBackendError, GLPermute
from tests.support.helpers import assert_same_bits, make_random_array, pack_reference

STORAGES = ["buffer", "image"]


def run_permute(backend, array, dims, source="buffer", target="buffer"):
    x = backend.tensor(array, storage=source)
    y = backend.empty(np.transpose(array, dims).shape, array.dtype, target)
    permute = GLPermute(backend, dims)
    permute.onResize([x], [y])
    permute.onExecute([x], [y])
    return y


@pytest.mark.parametrize(("source", "target"), list(itertools.product(STORAGES, repeat=2)))
def test_permute_matches_numpy_for_all_rank_4_permutations(backend, rng, source, target):
    array = make_random_array(rng, (2, 5, 3, 6))
    for dims in itertools.permutations(range(4)):
        y = run_permute(backend, array, dims, source, target)
        assert_same_bits(y.numpy(), array.transpose(dims))
        assert_same_bits(y.numpy(packed=True), pack_reference(array.transpose(dims), y.packing, 1))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16", "int32", "float32", "int64", "float64"])
def test_permute_is_bit_exact(any_backend, rng, dtype, storage):
    bits = make_random_array(rng, (3, 7, 5), "bool" if dtype == "bool" else f"u{np.dtype(dtype).itemsize}")
    array = bits.view(dtype)  # NaN payloads and subnormals included
    assert_same_bits(run_permute(any_backend, array, (2, 0, 1), storage, storage).numpy(), array.transpose(2, 0, 1))


@given(st.data())
def test_permute_accepts_any_rank(backend, data):
    shape = data.draw(st.lists(st.integers(0, 4), max_size=8))
    dims = data.draw(st.permutations(range(len(shape))))
    source, target = data.draw(st.tuples(*[st.sampled_from(STORAGES)] * 2))
    array = make_random_array(np.random.default_rng(1), shape)
    assert_same_bits(run_permute(backend, array, dims, source, target).numpy(), array.transpose(dims))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_permute_exceeds_grid_and_binding_limits(small_backend, rng, dtype):
    array = make_random_array(rng, (37, 41, 11), dtype)
    assert_same_bits(run_permute(small_backend, array, (1, 2, 0)).numpy(), array.transpose(1, 2, 0))


def test_permute_executes_repeatedly_after_one_resize(backend, rng):
    x = backend.empty((1, 3, 9, 7), storage="image")
    permute = GLPermute(backend, dims=(0, 2, 3, 1))
    (y,) = permute.outputs_for([x])
    permute.onResize([x], [y])
    for source, target in [(x, y), (x, y), (backend.allocate(x.spec), backend.allocate(y.spec)), (x, y)]:
        frame = make_random_array(rng, x.shape)
        source.write(frame)
        permute.onExecute([source], [target])
        assert_same_bits(target.numpy(), frame.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("dims", [(0, 0), (0, 2), (0.5, 1), "ab", 3])
def test_permute_rejects_invalid_dims(backend, dims):
    with pytest.raises(GLBackendError, match="not a permutation"):
        GLPermute(backend, dims)
