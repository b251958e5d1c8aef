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
        ("QGemm", "a s az b bs bz c", {"alpha": 0.5}),
        ("MatMulIntegerToFloat", "a b s bs az bz bs", {}),
        ("DynamicQuantizeMatMul", "x b bs bz bs", {}),
    ],
)
def test_integer_gemms_with_float_outputs_match_onnxruntime(backend, rng, op, inputs, attributes):
    feeds = {"a": make_random_array(rng, (3, 8), "uint8"), "x": make_random_array(rng, (3, 8))}
    constants = {
        "b": make_random_array(rng, (8, 12), "uint8"),
        "bz": make_random_array(rng, 12, "uint8"),
        "bs": make_random_scales(rng, 12),
        "s": make_random_scales(rng, ()),
        "az": np.uint8(7),
        "c": rng.integers(-999, 999, 12, np.int32),
    }
    model = make_contrib_model(op, inputs, feeds, constants, **attributes)
    assert_matches(InferenceSession(model, backend=backend).run(None, feeds), run_onnxruntime(model, feeds))
