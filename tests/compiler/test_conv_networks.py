"""Rewrites of patterns from convolutional networks, checked against ONNX Runtime."""

import numpy as np
import pytest

from glbackend import InferenceSession
from tests.support.conv_graphs import make_weights
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    list_dispatched_shaders,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)


@pytest.mark.parametrize(("channels", "expected_dispatch_count"), [(8, 2 + 5), (6, None)])
@pytest.mark.parametrize("outputs", ["y", "y t"])
def test_transposes_around_a_matmul_add_no_dispatch(backend, rng, channels, expected_dispatch_count, outputs):
    nodes = [
        make_node("Conv", "x w", "r"),
        make_node("Conv", "r d", "c", group=channels, pads=[1] * 4),
        make_node("Transpose", "c", "l", perm=[0, 2, 3, 1]),
        make_node("LayerNormalization", "l b", "n"),
        make_node("MatMul", "n m", "p"),
        make_node("Add", "p b", "q"),
        make_node("Transpose", "q", "t", perm=[0, 3, 1, 2]),
        make_node("Mul", "scale t", "s"),
        make_node("Add", "s r", "u"),
        make_node("MaxPool", "u", kernel_shape=[2, 2]),
    ]
    shapes = {"w": (channels, 3, 2, 2), "d": (channels, 1, 3, 3), "m": (channels, channels), "scale": (channels, 1, 1)}
    feeds = {"x": make_random_array(rng, (2, 3, channels + 1, channels + 1))}
    model = make_model(nodes, feeds, make_weights(rng, **shapes, b=(channels,)), outputs.split())
    session = InferenceSession(model, backend=backend)
    assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds))
    if expected_dispatch_count and outputs == "y":
        assert len(list_dispatched_shaders(session, feeds)) == expected_dispatch_count


@pytest.mark.parametrize(
    ("pads", "inputs", "mode", "attributes", "is_folded"),
    [
        ([0, 0, 0, 1, 0, 0, 2, 3], "x p", "constant", {"pads": [1, 0, 0, 1], "strides": [2, 2]}, True),
        ([0, 0, 1, 1, 0, 0, 1, 1], "x p zero", "constant", {"auto_pad": "VALID"}, True),
        ([0, 0, 1, 1, 0, 0, 1, 1], "x p one", "constant", {}, False),
        ([0, 0, 1, 1, 0, 0, 1, 1], "x p", "reflect", {}, False),
        ([0, 0, 1, 1, 0, 0, 1, 1], "x p", "constant", {"auto_pad": "SAME_UPPER"}, False),
        ([0, 0, -1, 1, 0, 0, 1, 1], "x p", "constant", {"pads": [1] * 4}, False),
        ([1, 0, 1, 1, 0, 0, 1, 1], "x p", "constant", {}, False),
    ],
)
def test_zero_padding_is_folded_into_the_conv(backend, rng, pads, inputs, mode, attributes, is_folded):
    nodes = [make_node("Pad", inputs, "padded", mode=mode), make_node("Conv", "padded w", **attributes)]
    constants = {**make_weights(rng, w=(4, 3, 3, 3)), "p": np.array(pads), "zero": np.float32(0), "one": np.float32(1)}
    session = check_against_onnxruntime(backend, nodes, {"x": make_random_array(rng, (1, 3, 6, 7))}, constants)
    assert len(session.executor.graph.nodes) == 2 - is_folded


@pytest.mark.parametrize(
    ("concat_inputs", "axis", "count"), [("a b r", 1, 2), ("r a b a b", 1, 3), ("b a r", 1, 3), ("a b r", 2, 3)]
)
def test_concat_takes_the_input_of_a_split(backend, rng, concat_inputs, axis, count):
    nodes = [
        make_node("Split", "x", "a b", axis=1, num_outputs=2),
        make_node("Relu", "b", "r"),
        make_node("Concat", concat_inputs, axis=axis),
    ]
    session = check_against_onnxruntime(backend, nodes, {"x": make_random_array(rng, (2, 6, 200))})
    assert len(session.executor.graph.nodes[-1].inputs) == count


@pytest.mark.parametrize(
    ("perm", "inverse_perm", "axis", "count"),
    [
        ([0, 2, 3, 1], [0, 3, 1, 2], -1, 1),
        ([3, 0, 1, 2], [1, 2, 3, 0], 3, 1),
        ([0, 2, 3, 1], [0, 2, 3, 1], -1, 3),
        ([0, 2, 3, 1], [0, 3, 1, 2], 2, 3),
    ],
)
def test_norm_between_inverse_transposes_removes_them(any_backend, rng, perm, inverse_perm, axis, count):
    nodes = [
        make_node("Transpose", "x", "t", perm=perm),
        make_node("LayerNormalization", "t scale shift", "n", axis=axis, epsilon=0.1),
        make_node("Transpose", "n", perm=inverse_perm),
    ]
    constants = make_weights(rng, scale=(6,), shift=(6,))
    session = check_against_onnxruntime(any_backend, nodes, {"x": make_random_array(rng, (2, 6, 6, 6))}, constants)
    assert len(session.executor.graph.nodes) == count
