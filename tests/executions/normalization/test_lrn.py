import numpy as np
import pytest

from tests.support.helpers import assert_matches, make_node, make_random_array
from tests.support.nodes import run_nodes


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-14)])
def test_lrn_even_window_extends_toward_higher_channels(backend, rng, dtype, tolerance):
    x = make_random_array(rng, (2, 5, 3), dtype)
    squares = x**2 + np.pad(x[:, 1:] ** 2, [(0, 0), (0, 1), (0, 0)])
    actual = run_nodes(backend, [make_node("LRN", "x", size=2, alpha=2.0)], {"x": x})
    assert_matches(actual, [x / (1 + squares) ** 0.75], tolerance)
