import pytest

from tests.support.helpers import make_node, make_random_array
from tests.support.movement import check_device_and_host


@pytest.mark.parametrize("repeats", [[2, 3, 1], [1, 1, 1], [1, 0, 2], [2, 1, 2, 2, 1, 2, 2, 2]])
def test_tile_matches_onnxruntime(backend, rng, repeats):
    data = {"x": make_random_array(rng, (2, 1, 3, 2, 2, 2, 1, 2)[: len(repeats)])}
    check_device_and_host(backend, [make_node("Tile", "x repeats")], data, {"repeats": repeats})
