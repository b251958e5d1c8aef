import numpy as np
import pytest

from tests.support.helpers import assert_matches, make_node, make_random_array
from tests.support.nodes import run_nodes


@pytest.mark.parametrize("shape", [(1, 1), (5, 2, 2), (2, 3, 7, 7), (2, 0, 0), (0, 3, 3)])
def test_determinant_matches_numpy(backend, rng, shape):
    x = make_random_array(rng, shape)
    assert_matches(run_nodes(backend, [make_node("Det", "x")], {"x": x}), [np.asarray(np.linalg.det(x))])


def test_determinant_pivots_in_float64(backend, rng):
    x = np.stack([make_random_array(rng, (30, 30), "f8"), np.eye(30)[rng.permutation(30)], np.ones((30, 30))])
    (y,) = run_nodes(backend, [make_node("Det", "x")], {"x": x})
    np.testing.assert_allclose(y, np.linalg.det(x), rtol=1e-12)
