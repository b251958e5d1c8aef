import numpy as np
import pytest
from onnx import defs
from onnx.reference import ReferenceEvaluator

from glbackend import GLBackendError, InferenceSession
from glbackend.executions.quantized.dequantize_packed import BLOCK_FORMATS
from tests.support.helpers import make_model, make_node, make_random_array

pytestmark = pytest.mark.skipif(not defs.has("DequantizePacked"), reason="needs onnx 1.24")


def make_dequantize_model(x, **attributes):
    return make_model([make_node("DequantizePacked", "x", **attributes)], {"x": x}, opset=29)


@pytest.mark.parametrize("name", BLOCK_FORMATS)
def test_dequantize_packed_matches_the_reference(backend, rng, name):
    block_size, block_bytes = BLOCK_FORMATS[name]
    x = make_random_array(rng, 200 * block_bytes, "uint8")
    model = make_dequantize_model(x, format=name, shape=[100, 2 * block_size])
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    (y,) = InferenceSession(model, backend=backend).run(None, {"x": x})
    # Random bytes make some scales NaN, infinite or subnormal.
    normal = (np.isfinite(expected) & (np.abs(expected) > 1e-30)) | (expected == 0)
    assert normal.mean() > 0.8
    np.testing.assert_array_equal(y[normal], expected[normal])


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [("q4_0", [64], r"takes uint8\[36\]"), ("q4_0", [2, 16], "a multiple of 32"), ("iq2_s", [256], "iq2_s")],
)
def test_dequantize_packed_rejects_invalid_attributes(backend, name, shape, message):
    x = np.zeros(18, np.uint8)
    with pytest.raises(GLBackendError, match=message):
        InferenceSession(make_dequantize_model(x, format=f"gguf:{name}", shape=shape), backend=backend).run(
            None, {"x": x}
        )
