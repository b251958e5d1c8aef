import pytest

from glbackend import InferenceSession
from tests.support.helpers import (
    assert_matches,
    make_random_array,
    run_onnxruntime,
)
from tests.support.quantized import count_constant_bytes, make_contrib_model, make_random_scales


@pytest.mark.parametrize(
    ("rows", "bits", "zero_points", "dtype", "constant"),
    [
        (1, 4, None, "float32", True),
        (3, 4, "packed", "float16", True),
        (9, 4, "float", "float32", True),
        (9, 2, "packed", "float32", True),
        (4, 8, "packed", "float32", True),
        (9, 8, None, "float16", True),
        (2, 4, "packed", "float32", False),
    ],
)
def test_matmul_nbits_matches_onnxruntime(any_backend, rng, bits, zero_points, dtype, constant, rows):
    k, columns, blocks = 588, 38, 19
    weights = {
        "b": make_random_array(rng, (columns, blocks, 32 * bits // 8), "uint8"),
        "s": make_random_scales(rng, (columns, blocks), dtype),
    }
    if zero_points == "packed":
        weights["z"] = make_random_array(rng, (columns, -(-blocks * bits // 8)), "uint8")
    elif zero_points:
        weights["z"] = rng.uniform(6, 10, (columns, blocks)).astype(dtype)
    feeds = {"a": make_random_array(rng, (1, rows, k), dtype)}
    feeds, constants = (feeds, weights) if constant else (feeds | weights, {})
    constants["c"] = make_random_array(rng, columns, dtype)
    inputs = f"a b s {'z' if zero_points else '_'} _ c"
    model = make_contrib_model("MatMulNBits", inputs, feeds, constants, K=k, N=columns, bits=bits, block_size=32)
    session = InferenceSession(model, backend=any_backend)
    assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds), 1e-5 if dtype == "float32" else 2e-3)
    assert count_constant_bytes(session) < k * columns * (max(4, bits) + 3) / 8
