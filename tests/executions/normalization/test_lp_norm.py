import numpy as np

from tests.support.helpers import assert_matches, make_node
from tests.support.nodes import run_nodes


def test_lp_norm_handles_zeros_and_extreme_magnitudes(backend):
    x = np.array([[0, 0], [3e30, -4e30], [3e-30, 4e-30]], np.float32)
    expected = np.array([[0, 0], [0.6, -0.8], [0.6, 0.8]], np.float32)
    assert_matches(run_nodes(backend, [make_node("LpNormalization", "x")], {"x": x}), [expected], 1e-6)
