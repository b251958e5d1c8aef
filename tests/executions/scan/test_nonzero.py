import numpy as np
import pytest

from tests.support.helpers import assert_matches, make_node
from tests.support.nodes import run_nodes


@pytest.mark.parametrize("shape", [(7,), (3, 4, 5), (200, 301), (2, 0), ()])
@pytest.mark.parametrize("density", [0, 0.3, 1])
def test_nonzero_matches_numpy(any_backend, rng, shape, density):
    x = np.where(rng.random(shape) < density, rng.choice([0.5, -2, np.nan], shape), -0.0).astype(np.float32)
    assert_matches(run_nodes(any_backend, [make_node("NonZero", "x")], {"x": x}), [np.argwhere(x).T])
