import numpy as np
import pytest

from glbackend import GLBackendError
from tests.support.helpers import (
    assert_same_bits,
    check_against_onnxruntime,
    make_node,
    make_random_array,
)
from tests.support.single_operator import run_operator


def test_dropout_is_the_identity_at_inference(backend, rng):
    feeds = {"x": make_random_array(rng, (3, 4))}
    check_against_onnxruntime(backend, [make_node("Dropout", "x", ratio=0.3)], feeds, opset=10)
    feeds |= {"ratio": np.array(0.5, np.float32), "training": np.array(False)}
    check_against_onnxruntime(
        backend, [make_node("Dropout", "x ratio training", "y mask")], feeds, outputs=["y", "mask"]
    )


def test_dropout_rejects_training_mode_unless_ratio_is_zero(backend, rng):
    x = make_random_array(rng, 9)
    assert_same_bits(run_operator(backend, "Dropout", x, np.array(0, np.float32), np.array(True)), x)
    with pytest.raises(GLBackendError, match="training mode"):
        run_operator(backend, "Dropout", x, np.array(0.5, np.float32), np.array(True))
