import numpy as np
import pytest

from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    make_node,
    make_random_array,
)
from tests.support.single_operator import run_operator


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Relu", {}),
        ("LeakyRelu", {}),
        ("LeakyRelu", {"alpha": 1.5}),
        ("ThresholdedRelu", {"alpha": 0.3}),
        ("Elu", {"alpha": 2.0}),
        ("Selu", {}),
        ("Celu", {"alpha": 0.7}),
        ("HardSigmoid", {}),
        ("HardSwish", {}),
        ("Softsign", {}),
        ("Mish", {}),
        ("Shrink", {"bias": 0.25, "lambd": 1.5}),
        ("Gelu", {}),
        ("Gelu", {"approximate": "tanh"}),
    ],
)
def test_activation_matches_onnxruntime(backend, rng, op, attributes):
    check_against_onnxruntime(backend, [make_node(op, "x", **attributes)], {"x": 3 * make_random_array(rng, (5, 41))})


def test_gated_activations_multiply_by_the_activated_gate(backend, rng):
    gate, value = make_random_array(rng, (2, 50))
    assert_matches([run_operator(backend, "SwiGLU", gate, value, alpha=2.0)], [gate / (1 + np.exp(-2 * gate)) * value])
    assert_matches(
        [run_operator(backend, "GeGLU", gate, value, opset=29)], [run_operator(backend, "Gelu", gate) * value]
    )
