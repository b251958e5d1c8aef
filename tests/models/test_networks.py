"""A small image classifier with random weights, from end to end."""

import numpy as np
import pytest

from glbackend import GLBackendError, InferenceSession
from tests.support.helpers import (
    assert_matches,
    count_dispatches,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)


def build_small_network(rng):
    """A stem, a bottleneck of ResNet, an inverted residual of MobileNetV2, and a head that computes its shape."""
    nodes, constants = [], {"zero": np.float32(0), "six": np.float32(6), "first": np.int64([0]), "rest": np.int64([-1])}

    def add_conv(x, y, channels, filters, size=1, stride=1, group=1):
        weights = make_random_array(rng, (filters, channels // group, size, size))
        constants[f"{y}.w"] = weights / np.float32(np.sqrt(weights[0].size))
        statistics = [f"{y}.{name}" for name in "gbmv"]
        constants.update({name: rng.uniform(0.5, 1, filters).astype(np.float32) for name in statistics})
        nodes.append(make_node("Conv", f"{x} {y}.w", f"{y}.c", strides=[stride] * 2, pads=[size // 2] * 4, group=group))
        nodes.append(make_node("BatchNormalization", " ".join([f"{y}.c", *statistics]), y))

    add_conv("x", "stem", 3, 16, 7, 2)
    nodes += [
        make_node("Relu", "stem", "a"),
        make_node("MaxPool", "a", "b", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    ]
    add_conv("b", "narrow", 16, 8)
    nodes.append(make_node("Relu", "narrow", "c"))
    add_conv("c", "wide", 8, 24, 3, 2)
    add_conv("b", "shortcut", 16, 24, 1, 2)
    nodes += [make_node("Add", "wide shortcut", "d"), make_node("Relu", "d", "e")]
    add_conv("e", "expanded", 24, 48)
    nodes.append(make_node("Clip", "expanded zero six", "f"))
    add_conv("f", "depthwise", 48, 48, 3, group=48)
    nodes.append(make_node("Clip", "depthwise zero six", "g"))
    add_conv("g", "projected", 48, 24)
    nodes += [
        make_node("Add", "projected e", "h"),
        make_node("GlobalAveragePool", "h", "i"),
        make_node("Shape", "i", "shape"),
    ]
    nodes += [make_node("Gather", "shape first", "batch"), make_node("Concat", "batch rest", "flat", axis=0)]
    nodes += [make_node("Reshape", "i flat", "j"), make_node("Gemm", "j dense bias", transB=1)]
    constants |= {"dense": make_random_array(rng, (10, 24)), "bias": make_random_array(rng, 10)}
    return make_model(nodes, {"x": np.zeros((1, 3, 1, 1), np.float32)}, constants)


def test_dynamic_batch_and_image_sizes_match_onnxruntime(any_backend, rng):
    model = build_small_network(rng)
    session = InferenceSession(model, backend=any_backend)
    for shape in [(1, 3, 32, 32), (3, 3, 45, 61), (1, 3, 7, 90), (1, 3, 32, 32)]:
        feeds = {"x": make_random_array(rng, shape)}
        assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds))
    conv_dispatch_count = 7 if any_backend.device.software else 6  # on a GPU the depthwise Conv is fused
    assert count_dispatches(session, feeds) == conv_dispatch_count + 4  # channels-last, two pools and the head


def test_results_are_not_overwritten_and_are_deterministic(backend, rng):
    session = InferenceSession(build_small_network(rng).SerializeToString(), backend=backend)
    first, second = ({"x": make_random_array(rng, (2, 3, 20, 20))} for _ in range(2))
    (result,) = session.run(["y"], first)
    result_copy = result.copy()
    assert not np.array_equal(session.run(None, second)[0], result_copy)
    np.testing.assert_array_equal(result, result_copy)
    np.testing.assert_array_equal(session.run(None, first)[0], result_copy)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, r"input 'x' is missing; expected float32\['batch', 3, None, None\]"),
        ({"image": np.zeros(1)}, r"no input 'image'; its inputs are \['x'\]"),
        ({"x": np.zeros((1, 3, 8, 8))}, r"input 'x' expects float32.* given float64\[1, 3, 8, 8\]"),
        ({"x": np.zeros((1, 8, 8, 3), "f4")}, r"input 'x' expects float32\['batch', 3, None, None\].*\[1, 8, 8, 3\]"),
        ({"x": np.zeros((3, 8, 8), "f4")}, r"given float32\[3, 8, 8\]"),
    ],
)
def test_invalid_feed_error_names_the_input(backend, rng, feeds, message):
    model = build_small_network(rng)
    batch, channels, *_ = model.graph.input[0].type.tensor_type.shape.dim
    batch.dim_param, channels.dim_value = "batch", 3
    session = InferenceSession(model, backend=backend)
    assert [(x.name, x.type, x.shape) for x in session.get_inputs()] == [
        ("x", "tensor(float)", ["batch", 3, None, None])
    ]
    with pytest.raises(GLBackendError, match=message):
        session.run(None, feeds)


def test_all_missing_operators_are_listed_at_load(backend):
    nodes = [
        make_node("UnknownA", "x", "a"),
        make_node("Relu", "a", "b"),
        make_node("UnknownA", "b", "c"),
        make_node("UnknownB", "c"),
    ]
    with pytest.raises(GLBackendError, match="UnknownA ×2, UnknownB"):
        InferenceSession(make_model(nodes, {"x": np.zeros(1, "f4")}), backend=backend)
