import numpy as np
import pytest

from tests.support.helpers import (
    check_against_onnxruntime,
    make_node,
    make_random_array,
)
from tests.support.quantized import (
    make_random_scales,
)

CONVOLUTIONS = {
    "padded": ((10, 6, 3, 3), {"pads": [1, 2, 1, 0], "strides": [1, 2]}),
    "odd groups": ((10, 3, 2, 2), {"group": 2}),
    "depthwise": ((6, 1, 3, 3), {"group": 6, "pads": [1, 1, 1, 1]}),
}


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_conv_integer_and_qlinear_conv_match_onnxruntime(any_backend, rng, case):
    shape, attributes = CONVOLUTIONS[case]
    feeds = {"x": make_random_array(rng, (2, 6, 7, 8), "uint8")}
    constants = {
        "w": make_random_array(rng, shape, "uint8"),
        "wz": np.uint8(120),
        "ws": make_random_scales(rng, shape[0]),
        "xz": np.uint8(99),
        "xs": make_random_scales(rng, ()),
        "yz": np.uint8(131),
        "ys": make_random_scales(rng, (), magnitude=0.3),
        "b": rng.integers(-9999, 9999, shape[0], np.int32),
    }
    nodes = [
        make_node("ConvInteger", "x w xz wz", **attributes),
        make_node("QLinearConv", "x xs xz w ws wz ys yz b", "z", **attributes),
    ]
    check_against_onnxruntime(any_backend, nodes, feeds, constants, "yz")
