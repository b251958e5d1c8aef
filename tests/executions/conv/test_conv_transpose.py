"""GLConvTranspose and the ConvTranspose operator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glbackend import GLBackendError, GLConvTranspose
from tests.support.helpers import (
    check_against_onnxruntime,
    compute_relative_error,
    count_dispatches,
    make_node,
    make_random_array,
    pack_reference,
)

CASES = {
    "2x2 upsampling": ((2, 24, 9, 11), (24, 24, 2, 2), {"strides": [2, 2]}),
    "one filter": ((1, 24, 9, 11), (24, 1, 2, 2), {"strides": [2, 2]}),
    "3x3": ((2, 5, 6, 7), (5, 7, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
    "stride over kernel": ((1, 4, 3, 4), (4, 4, 2, 1), {"strides": [3, 2]}),
    "larger output": ((1, 1, 3, 3), (1, 2, 3, 3), {"strides": [3, 2], "output_shape": [10, 8]}),
    "smaller output": ((1, 4, 4, 4), (4, 2, 3, 3), {"strides": [3, 2], "output_shape": [9, 8]}),
    "same upper": ((1, 4, 5, 4), (4, 4, 3, 4), {"auto_pad": "SAME_UPPER", "strides": [2, 3]}),
    "same lower": ((1, 4, 5, 4), (4, 4, 3, 4), {"auto_pad": "SAME_LOWER", "strides": [2, 3]}),
    "groups": ((2, 16, 6, 6), (16, 12, 4, 4), {"group": 2, "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    "odd groups": ((2, 9, 6, 6), (9, 5, 3, 3), {"group": 3, "strides": [2, 1]}),
    "depthwise": ((2, 10, 5, 6), (10, 1, 4, 3), {"group": 10, "strides": [2, 4], "dilations": [1, 2]}),
    "1-D": ((1, 32, 40), (32, 16, 16), {"strides": [8], "pads": [4, 4]}),
    "3-D": ((1, 4, 3, 4, 5), (4, 6, 2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1], "strides": [3, 2, 1]}),
    "large K": ((1, 2048, 3), (2048, 4, 8), {"strides": [2]}),
    "empty batch": ((0, 4, 5, 5), (4, 4, 3, 3), {}),
}


def run_execution(execution, *inputs):
    (y,) = execution.outputs_for(inputs)
    y.view_as_stored().write(np.ones(y.spec.stored_shape, y.dtype))
    execution.onResize(inputs, [y])
    execution.onExecute(inputs, [y])
    return y


@pytest.mark.parametrize("case", CASES)
def test_conv_transpose_matches_onnxruntime(any_backend, rng, case):
    shape, weights, attributes = CASES[case]
    constants = {
        "w": make_random_array(rng, weights),
        "b": make_random_array(rng, weights[1] * attributes.get("group", 1)),
    }
    nodes = [make_node("ConvTranspose", "x w b", **attributes)]
    check_against_onnxruntime(any_backend, nodes, {"x": make_random_array(rng, shape)}, constants)


@given(st.data())
def test_random_geometry_with_input_weights_matches_onnxruntime(any_backend, data):
    def draw_pair(low, high):
        return data.draw(st.lists(st.integers(low, high), min_size=2, max_size=2))

    rng = np.random.default_rng(2)
    channels, filters = draw_pair(2, 9)
    feeds = {
        "x": make_random_array(rng, (2, channels, 7, 8)),
        "w": make_random_array(rng, (channels, filters, *draw_pair(1, 5))),
    }
    conv = make_node(
        "ConvTranspose",
        "x w",
        strides=draw_pair(1, 6),
        dilations=draw_pair(1, 4),
        pads=draw_pair(0, 3) + draw_pair(0, 3),
    )
    check_against_onnxruntime(any_backend, [conv], feeds)


@pytest.mark.parametrize(("dtype", "storage", "tolerance"), [("float16", "image", 5e-4), ("float64", "buffer", 1e-14)])
def test_execution_supports_float16_and_float64(any_backend, rng, dtype, storage, tolerance):
    image, weights = make_random_array(rng, (1, 6, 4, 5), dtype), make_random_array(rng, (6, 5, 3, 3), dtype)
    y = run_execution(
        GLConvTranspose(any_backend, strides=(2, 2)), any_backend.tensor(image, storage), any_backend.tensor(weights)
    )
    expected = np.zeros((1, 5, 9, 11))
    for i, j in np.ndindex(3, 3):
        expected[:, :, i : i + 8 : 2, j : j + 10 : 2] += np.einsum(
            "nchw,co->nohw", image, weights[..., i, j], dtype=float
        )
    assert (y.storage, y.dtype) == (storage, dtype)
    assert compute_relative_error(y.numpy(), expected) < tolerance


@pytest.mark.parametrize("case", ["3x3", "odd groups", "depthwise"])
def test_infinity_affects_only_its_outputs(any_backend, case):
    shape, weights, attributes = CASES[case]
    image = np.zeros(shape, np.float32)
    image[0, 0, 2, 2] = np.inf
    conv = GLConvTranspose(any_backend, channels_last=True, **attributes)
    y = run_execution(conv, any_backend.tensor(image), any_backend.tensor(np.ones(weights, np.float32)))
    assert np.count_nonzero(y.numpy()) == np.isinf(y.numpy()).sum() == np.prod(weights[1:])
    np.testing.assert_array_equal(y.numpy(packed=True), pack_reference(y.numpy(), y.packing, 1))


def test_constant_weights_bias_and_activation_add_no_dispatch(backend, rng):
    constants = {"w": make_random_array(rng, (8, 8, 2, 2)), "b": make_random_array(rng, 8)}
    nodes = [
        make_node("ConvTranspose", "x w b", "c", strides=[2, 2]),
        make_node("Add", "c r", "s"),
        make_node("Relu", "s"),
    ]
    feeds = {"x": make_random_array(rng, (2, 8, 6, 5)), "r": make_random_array(rng, (8, 1, 1))}
    session = check_against_onnxruntime(backend, nodes, feeds, constants)
    assert count_dispatches(session, feeds) == 1 + 2  # and one each to channels-last and back


@pytest.mark.parametrize(
    ("weights", "attributes", "message"),
    [
        ((5, 4, 3, 3), {}, r"weights \[5, 4, 3, 3\].*\[1, 4, 5, 5\]"),
        ((4, 4, 3, 3), {"pads": [4, 0, 3, 0]}, "crop an output axis of size 7 to 0"),
        ((4, 4, 3, 3), {"output_padding": [1]}, "output_padding must have 2 values"),
        ((4, 4, 3, 3), {"output_shape": [1]}, "output_shape must have 2 values"),
        ((4, 2, 3, 3), {"group": 3}, "multiple of group=3"),
    ],
)
def test_invalid_shapes_are_reported(backend, weights, attributes, message):
    with pytest.raises(GLBackendError, match=message):
        GLConvTranspose(backend, **attributes).outputs_for([backend.empty((1, 4, 5, 5)), backend.empty(weights)])
