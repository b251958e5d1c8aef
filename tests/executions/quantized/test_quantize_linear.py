import numpy as np
import pytest
from onnx import TensorProto

from glbackend import GLBackendError, InferenceSession
from tests.support.helpers import (
    assert_matches,
    make_model,
    make_node,
    make_random_array,
)
from tests.support.quantized import (
    make_random_scales,
    make_session_and_reference,
)

GRANULARITIES = {
    "tensor": ((), {}),
    "axis": ((7,), {"axis": -2}),
    "blocks": ((2, 3, 5), {"axis": 1, "block_size": 3}),
}


@pytest.mark.parametrize("granularity", GRANULARITIES)
@pytest.mark.parametrize(
    ("float_dtype", "integer_dtype"), [("float32", "uint8"), ("float32", "int16"), ("float16", "int8")]
)
def test_quantize_and_dequantize_are_exact(backend, rng, granularity, float_dtype, integer_dtype):
    shape, attributes = GRANULARITIES[granularity]
    constants = {"s": make_random_scales(rng, shape, float_dtype), "z": make_random_array(rng, shape, integer_dtype)}
    for op, x in [
        ("Quantize", 3 * make_random_array(rng, (2, 7, 5), float_dtype)),
        ("Dequantize", make_random_array(rng, (2, 7, 5), integer_dtype)),
    ]:
        nodes = [make_node(f"{op}Linear", "x s z", **attributes)]
        session, expected = make_session_and_reference(backend, nodes, {"x": x}, constants)
        assert_matches(session.run(None, {"x": x}), expected, 0)


def test_quantize_rounds_ties_to_even_and_saturates(backend, rng):
    scale = make_random_scales(rng, 500)
    x = np.append(np.arange(-130, 130) + 0.5, [-np.inf, -1e20, 1e20, np.inf])[:, None].astype(np.float32) * scale
    nodes = [make_node("QuantizeLinear", "x s", output_dtype=TensorProto.INT8)]
    (y,) = InferenceSession(make_model(nodes, {"x": x}, {"s": scale}), backend=backend).run(None, {"x": x})
    assert_matches([y], [np.clip(np.rint(x / scale), -128, 127).astype(np.int8)])


@pytest.mark.parametrize(
    ("op", "scale", "attributes", "message"),
    [
        ("QuantizeLinear", (4,), {}, r"shape \[4\] does not fit axis 1 of \[4, 6\]"),
        ("QuantizeLinear", (4, 2), {"block_size": 2}, "in blocks of 2"),
        ("QuantizeLinear", (), {"output_dtype": TensorProto.INT8}, "zero point is uint8, but output_dtype is int8"),
        ("QuantizeLinear", (), {"output_dtype": TensorProto.INT4}, "int4"),
    ],
)
def test_quantize_rejects_invalid_parameters(backend, op, scale, attributes, message):
    feeds, constants = {"x": np.ones((4, 6), np.float32)}, {"s": np.ones(scale, np.float32), "z": np.ones(scale, "u1")}
    with pytest.raises(GLBackendError, match=message):
        InferenceSession(make_model([make_node(op, "x s z", **attributes)], feeds, constants), backend=backend).run(
            None, feeds
        )
