import numpy as np
import pytest

from glbackend import InferenceSession
from tests.support.helpers import (
    assert_matches,
    make_random_array,
    run_onnxruntime,
)
from tests.support.quantized import (
    make_contrib_model,
    make_random_scales,
)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("QLinearAdd", "a s z b t z t", {}),
        ("QLinearWhere", "mask a s z b t z t z", {}),
        ("QLinearSoftmax", "a s z step minimum", {"axis": 1, "opset": 12}),
        ("QuantizeLinear", "x s wide", {}),
        ("DequantizeLinear", "a s z", {}),
    ],
)
def test_qlinear_operators_match_onnxruntime(backend, rng, op, inputs, attributes):
    feeds = {name: make_random_array(rng, (2, 3, 5), dtype) for name, dtype in [("a", "i1"), ("b", "i1"), ("x", "f4")]}
    constants = {
        "s": make_random_scales(rng, ()),
        "t": make_random_scales(rng, ()),
        "step": np.float32(1 / 256),
        "z": np.int8(-5),
        "wide": np.uint16(999),
        "mask": make_random_array(rng, (3, 5), bool),
        "minimum": np.int8(-128),
    }
    model = make_contrib_model(op, inputs, feeds, constants, **attributes)
    assert_matches(InferenceSession(model, backend=backend).run(None, feeds), run_onnxruntime(model, feeds))
