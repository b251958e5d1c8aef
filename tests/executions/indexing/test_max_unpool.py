import pytest

from tests.support.helpers import check_against_onnxruntime, make_node, make_random_array


@pytest.mark.parametrize("inputs", ["x indices", "x indices shape"])
def test_max_unpool_matches_onnxruntime(backend, rng, inputs):
    feeds = {"x": make_random_array(rng, (1, 2, 2, 2)), "indices": rng.permutation(32)[:8].reshape(1, 2, 2, 2)}
    nodes = [make_node("MaxUnpool", inputs, kernel_shape=[2, 2], strides=[2, 2])]
    check_against_onnxruntime(backend, nodes, feeds, {"shape": [1, 2, 5, 5]}, tolerance=0)
