import numpy as np
import pytest

from tests.support.helpers import assert_matches, make_node
from tests.support.nodes import run_nodes


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(("shape", "axis", "values"), [((30, 40), None, 500), ((2, 90, 2), 1, 2), ((0,), None, 1)])
def test_unique_matches_numpy(backend, rng, is_sorted, shape, axis, values):
    x = rng.integers(0, values, shape).astype(np.float32)
    y, first_indices, inverse, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(first_indices)) if is_sorted else np.argsort(first_indices)
    expected = [y.take(order, axis), first_indices[order], np.argsort(order)[inverse.ravel()], counts[order]]
    nodes = [make_node("Unique", "x", "y first_indices inverse counts", axis=axis, sorted=is_sorted)]
    assert_matches(run_nodes(backend, nodes, {"x": x}, outputs=nodes[0].output), expected, 0)


def test_unique_distinguishes_long_slices_by_their_last_element(backend):
    x = np.zeros((12, 9000), np.float32)
    x[:, -1] = np.arange(12) % 5
    assert_matches(run_nodes(backend, [make_node("Unique", "x", axis=0)], {"x": x}), [x[:5]], 0)
