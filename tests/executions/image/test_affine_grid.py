import numpy as np
import pytest

from tests.support.helpers import (
    check_against_onnxruntime,
    make_node,
    make_random_array,
)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("size", [(2, 3, 5, 41), (1, 1, 3, 4, 7)])
def test_affine_grid_matches_onnxruntime(backend, rng, size, align_corners):
    feeds = {"theta": make_random_array(rng, (size[0], len(size) - 2, len(size) - 1))}
    affine = make_node("AffineGrid", "theta size", align_corners=align_corners)
    check_against_onnxruntime(backend, [affine], feeds, {"size": np.array(size)})
