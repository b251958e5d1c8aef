import pytest

from tests.support.helpers import check_against_onnxruntime, make_node, make_random_array


@pytest.mark.parametrize(("attributes", "length"), [({}, 20), ({"axis": 1}, 3), ({"axis": -1}, 9), ({"axis": 0}, 0)])
def test_compress_matches_onnxruntime(backend, rng, attributes, length):
    feeds = {"x": make_random_array(rng, (3, 4, 5)), "keep": make_random_array(rng, length, bool)}
    check_against_onnxruntime(backend, [make_node("Compress", "x keep", **attributes)], feeds)
