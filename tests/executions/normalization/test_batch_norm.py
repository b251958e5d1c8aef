import numpy as np
import pytest

from tests.support.helpers import check_against_onnxruntime, make_node, make_random_array


@pytest.mark.parametrize("training", [0, 1])
def test_batch_norm_matches_onnxruntime(backend, rng, training):
    constants = {name: rng.uniform(0.5, 2, 5).astype(np.float32) for name in ("scale", "bias", "mean", "variance")}
    outputs = ["y", "new_mean", "new_variance"][: 1 + 2 * training]
    nodes = [make_node("BatchNormalization", "x scale bias mean variance", " ".join(outputs), training_mode=training)]
    check_against_onnxruntime(backend, nodes, {"x": make_random_array(rng, (3, 5, 4, 2))}, constants, outputs)
