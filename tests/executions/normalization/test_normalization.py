import numpy as np
import pytest

from glbackend import GLBackendError
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    count_dispatches,
    make_node,
    make_random_array,
)
from tests.support.nodes import run_nodes
from tests.support.normalization_reference import compute_softmax, standardize


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 5e-4), ("float64", 1e-14)])
def test_normalization_supports_float16_and_float64(any_backend, rng, dtype, tolerance):
    x, scale = make_random_array(rng, (6, 301), dtype), make_random_array(rng, 301, dtype)
    nodes = [make_node("Softmax", "x"), make_node("LayerNormalization", "large scale", "z", epsilon=0.5)]
    actual = run_nodes(any_backend, nodes, {"x": x, "large": 900 * x}, {"scale": scale}, ["y", "z"])
    assert_matches(actual, [compute_softmax(x, 1), (standardize(900 * x, 1, 0.5) * scale).astype(dtype)], tolerance)


@pytest.mark.parametrize(
    ("op", "inputs"), [("Softmax", "x"), ("LayerNormalization", "x w w"), ("RMSNormalization", "x w")]
)
def test_contiguous_rows_take_one_dispatch(any_backend, rng, op, inputs):
    feeds, constants = {"x": make_random_array(rng, (2, 9, 384))}, {"w": make_random_array(rng, 384)}
    session = check_against_onnxruntime(any_backend, [make_node(op, inputs)], feeds, constants, opset=23)
    assert count_dispatches(session, feeds) == 1


CHANNEL_CASES = {
    "instance": ("InstanceNormalization", "c scale bias", {"epsilon": 0.01}),
    "group": ("GroupNormalization", "c scale bias", {"num_groups": 2}),
    "mean and variance": ("MeanVarianceNormalization", "c", {}),
    "L2": ("LpNormalization", "c", {"axis": 1}),
    "L1": ("LpNormalization", "c", {"axis": -1, "p": 1}),
    "local response": ("LRN", "c", {"size": 3, "alpha": 0.5, "beta": 0.6, "bias": 2.0}),
    "softmax": ("Softmax", "c", {"axis": 1}),
}


@pytest.mark.parametrize("case", CHANNEL_CASES)
@pytest.mark.parametrize(("source", "channels"), [("Identity", 6), ("Conv", 6), ("Conv", 8)])
def test_normalization_matches_onnxruntime_in_each_layout(any_backend, rng, case, source, channels):
    op, inputs, attributes = CHANNEL_CASES[case]
    constants = {name: make_random_array(rng, channels) for name in ("scale", "bias")}
    constants["w"] = make_random_array(rng, (channels, channels, 1, 1))
    nodes = [make_node(source, "x w" if source == "Conv" else "x", "c"), make_node(op, inputs, **attributes)]
    check_against_onnxruntime(any_backend, nodes, {"x": make_random_array(rng, (2, channels, 4, 5))}, constants)


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("LayerNormalization", {}, r"\(2, 6, 5\) and \(4,\)"),
        ("InstanceNormalization", {}, r"must have shape \[6\]"),
        ("GroupNormalization", {"num_groups": 4}, "6 channels, got 4"),
    ],
)
def test_normalization_rejects_invalid_shapes(backend, op, attributes, message):
    with pytest.raises(GLBackendError, match=message):
        run_nodes(
            backend, [make_node(op, "x w w", **attributes)], {"x": np.ones((2, 6, 5), "f4"), "w": np.ones(4, "f4")}
        )
