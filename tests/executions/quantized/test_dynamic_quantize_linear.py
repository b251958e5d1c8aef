import numpy as np

from glbackend import InferenceSession
from tests.support.helpers import (
    assert_matches,
    make_model,
    make_node,
    run_onnxruntime,
)


def test_dynamic_quantize_recomputes_the_range_in_each_run(any_backend, rng):
    model = make_model(
        [make_node("DynamicQuantizeLinear", "x", "y s z")], {"x": np.zeros((1, 1), np.float32)}, None, "ysz"
    )
    session = InferenceSession(model, backend=any_backend)
    for shape in [(137, 301), (1, 3)]:
        for low, high in [(-30, 20), (1, 5), (-4, -1), (0, 0)]:
            feeds = {"x": rng.uniform(low, high, shape).astype(np.float32)}
            assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds), 0)
