import numpy as np
import pytest

from tests.support.helpers import (
    assert_same_bits,
    make_random_array,
)
from tests.support.movement import run_op


@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 4]), ("linear", None), ("circular", [6, 23])])
@pytest.mark.parametrize("width", [4, 3])
def test_tensor_scatter_writes_at_each_batch_start(backend, rng, mode, starts, width):
    cache, update = make_random_array(rng, (2, 3, 7, width)), make_random_array(rng, (2, 3, 3, width))
    expected = cache.copy()
    for batch, start in enumerate(starts or [0, 0]):
        expected[batch][:, (start + np.arange(3)) % 7] = update[batch]
    y = run_op(backend, "TensorScatter", cache, update, *([starts] if starts else []), mode=mode, opset=24)
    assert_same_bits(y, expected)
