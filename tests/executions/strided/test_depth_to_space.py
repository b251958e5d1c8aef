import pytest

from tests.support.helpers import make_random_array
from tests.support.movement import apply_op, assert_stored_bits, make_both_layouts


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize(("channels", "block"), [(4, 2), (3, 2), (1, 3)])
def test_depth_to_space_and_its_inverse_match_numpy(backend, rng, mode, channels, block):
    space = make_random_array(rng, (2, channels, 3 * block, 5 * block))
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    depth = space.reshape(2, channels, 3, block, 5, block).transpose(order).reshape(2, -1, 3, 5)
    for op, array, expected in [("SpaceToDepth", space, depth), ("DepthToSpace", depth, space)]:
        for x in make_both_layouts(backend, array):
            assert_stored_bits(apply_op(backend, op, x, blocksize=block, mode=mode), expected)
