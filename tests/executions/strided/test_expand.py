import numpy as np
import pytest

from tests.support.helpers import (
    make_node,
    make_random_array,
)
from tests.support.movement import check_device_and_host


@pytest.mark.parametrize("shape", [[2, 3, 4], [1], [2, 1, 0], []])
def test_expand_matches_onnxruntime(backend, rng, shape):
    data = {"x": make_random_array(rng, (3, 1), "int64")}
    check_device_and_host(backend, [make_node("Expand", "x shape")], data, {"shape": np.array(shape, np.int64)})
