import pytest

from glbackend import GLBackendError
from tests.support.helpers import make_node, make_random_array
from tests.support.movement import apply_op, check_device_and_host


@pytest.mark.parametrize(
    ("inputs", "attributes", "opset"),
    [("x sizes", {}, 13), ("x", {"split": [2, 0, 5]}, 11), ("x", {"num_outputs": 3}, 18)],
)
def test_split_matches_onnxruntime(backend, rng, inputs, attributes, opset):
    nodes = [make_node("Split", inputs, "a b c", axis=-1, **attributes)]
    data = {"x": make_random_array(rng, (3, 7))}
    check_device_and_host(backend, nodes, data, {"sizes": [1, 4, 2]}, outputs=("a", "b", "c"), opset=opset)


@pytest.mark.parametrize("count", [2, 2**40])
def test_split_rejects_num_outputs_above_the_output_count(backend, count):
    with pytest.raises(GLBackendError, match="num_outputs"):
        apply_op(backend, "Split", backend.empty(4), num_outputs=count, output_count=1)
