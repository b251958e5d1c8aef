import numpy as np
import pytest

from tests.support.helpers import (
    make_random_array,
)
from tests.support.movement import apply_op, assert_stored_bits


@pytest.mark.parametrize("k", [0, 2, -1, 2**40, -(2**40)])
def test_trilu_and_eye_like_match_numpy(backend, rng, k):
    x, clamped_k = make_random_array(rng, (2, 3, 5)), int(np.clip(k, -9, 9))
    assert_stored_bits(apply_op(backend, "Trilu", backend.tensor(x), k), np.triu(x, clamped_k))
    assert_stored_bits(apply_op(backend, "Trilu", backend.tensor(x), k, upper=0), np.tril(x, clamped_k))
    assert_stored_bits(
        apply_op(backend, "EyeLike", backend.tensor(x[0]), k=k, dtype=np.dtype("e")), np.eye(3, 5, clamped_k, "e")
    )
