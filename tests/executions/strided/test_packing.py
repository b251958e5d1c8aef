import itertools

import numpy as np
import pytest

from glbackend import GLBackendError
from glbackend.executions.strided.packing import GLPacking
from glbackend.ops.strided.packing import lower_pack
from tests.support.helpers import assert_same_bits, make_random_array, pack_reference
from tests.support.movement import (
    run_execution,
)

WIDTHS = (1, 4, 8, 16)


@pytest.mark.parametrize("inner_shape", [(), (5,), (2, 3), (3, 1, 2), (1, 2, 1, 2, 1, 1, 3)])
@pytest.mark.parametrize("length", [0, 3, 16, 24, 37])
def test_packing_converts_between_all_widths(backend, rng, inner_shape, length):
    array = make_random_array(rng, (length, *inner_shape))
    for old, new, use_padding in itertools.product(WIDTHS, WIDTHS, [False, True]):
        x = backend.tensor(array, packing=old, packed_axis=0)
        y = run_execution(GLPacking(backend, new, use_padding), [x])
        width = new if use_padding or length % new == 0 else old
        assert (y.packing, y is x) == (width, width == old)
        assert_same_bits(y.numpy(packed=True), pack_reference(array, width, 0))
        assert_same_bits(y.numpy(), array)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(["buffer", "image"], repeat=2)))
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_packing_changes_axis_and_storage(backend, rng, source, target, dtype):
    array = make_random_array(rng, (2, 7, 3, 9), f"u{np.dtype(dtype).itemsize}").view(dtype)
    x = backend.tensor(array, source, packing=4, packed_axis=1)
    y = backend.empty(array.shape, dtype, target, packing=8, packed_axis=3)
    run_execution(GLPacking(backend, 8, use_padding=True, axis=-1), [x], y)
    assert_same_bits(y.numpy(packed=True), pack_reference(array, 8, 3))


def test_unchanged_packing_fills_a_preallocated_output(backend, rng):
    array = make_random_array(rng, (8, 3))
    x = backend.tensor(array, packing=4, packed_axis=0)
    assert_same_bits(run_execution(GLPacking(backend, 4), [x], backend.allocate(x.spec)).numpy(), array)


def test_pack_operator_pads_the_axis(backend, rng):
    array = make_random_array(rng, (2, 3, 5))
    (y,) = backend.call(
        "pack", lambda recorder, xs: [lower_pack(recorder, *xs, width=4, axis=1)], [backend.tensor(array)]
    )
    assert_same_bits(y.numpy(packed=True), pack_reference(array, 4, 1))


def test_packing_rejects_invalid_arguments(backend):
    x = backend.empty((8, 3))
    for width in (0, 2, 4.0, "4"):
        with pytest.raises(GLBackendError, match="out_packing must be one of"):
            GLPacking(backend, width)
    with pytest.raises(GLBackendError, match="axis 2"):
        GLPacking(backend, 4, axis=2).outputs_for([x])
    with pytest.raises(GLBackendError, match="packed by 4"):
        GLPacking(backend, 4).onResize([x], [backend.empty((8, 3))])
