import numpy as np
import pytest

from glbackend import InferenceSession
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


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize(("rows", "a_zeros", "b_zeros", "b_type"), [(1, (), (), "uint8"), (5, (5,), (19,), "int8")])
def test_matmul_integer_is_exact_beyond_float32(any_backend, rng, constant, rows, a_zeros, b_zeros, b_type):
    a, b = rng.integers(200, 256, (rows, 4004), np.uint8), rng.integers(100, 128, (4004, 19), b_type)
    a_zero, b_zero = rng.integers(0, 9, a_zeros, np.uint8), rng.integers(0, 9, b_zeros, b_type)
    feeds, weights = {"a": a, "az": np.asarray(a_zero)}, {"b": b, "bz": np.asarray(b_zero)}
    feeds, constants = (feeds, weights) if constant else (feeds | weights, {})
    model = make_model([make_node("MatMulInteger", "a b az bz")], feeds, constants)
    expected = (a.astype(np.int32) - np.reshape(a_zero, (-1, 1))) @ (b.astype(np.int32) - b_zero)
    assert expected.min() > 2**24
    assert_matches(InferenceSession(model, backend=any_backend).run(None, feeds), [expected])


def test_qlinear_matmul_supports_batched_weights(backend, rng):
    feeds = {"a": make_random_array(rng, (2, 5, 9), "int8"), "b": make_random_array(rng, (2, 9, 7), "int8")}
    constants = {name: np.int8(zero) for name, zero in [("az", -3), ("bz", 5), ("yz", 7)]}
    constants |= {
        "as": make_random_scales(rng, ()),
        "bs": make_random_scales(rng, 7),
        "ys": make_random_scales(rng, (), magnitude=0.1),
    }
    nodes = [make_node("QLinearMatMul", "a as az b bs bz ys yz")]
    session, expected = make_session_and_reference(backend, nodes, feeds, constants, 21)
    assert_matches(session.run(None, feeds), expected)
