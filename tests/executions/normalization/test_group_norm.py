import numpy as np

from tests.support.helpers import assert_matches, make_node, make_random_array
from tests.support.nodes import run_nodes
from tests.support.normalization_reference import standardize


def test_group_norm_of_opset_18_has_one_scale_per_group(backend, rng):
    x, scale = make_random_array(rng, (2, 6, 5)), make_random_array(rng, 3)
    expected = standardize(x.reshape(2, 3, 10), 2) * scale[:, None] + scale[:, None]
    actual = run_nodes(
        backend, [make_node("GroupNormalization", "x g g", num_groups=3)], {"x": x}, {"g": scale}, opset=18
    )
    assert_matches(actual, [expected.reshape(x.shape).astype(np.float32)])
