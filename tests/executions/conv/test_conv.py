"""GLConv and the Conv operator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glbackend import GLBackendError, GLConv, GLConvTranspose, InferenceSession, InvalidArgumentError
from tests.support.helpers import (
    check_against_onnxruntime,
    compute_relative_error,
    count_dispatches,
    make_model,
    make_node,
    make_random_array,
    pack_reference,
    run_onnxruntime,
)

CASES = {
    "stem": ((1, 3, 33, 31), (16, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    "3x3": ((2, 16, 9, 11), (24, 16, 3, 3), {"pads": [1, 1, 1, 1]}),
    "pointwise": ((3, 20, 7, 5), (36, 20, 1, 1), {}),
    "strided pointwise": ((1, 8, 9, 9), (12, 8, 1, 1), {"strides": [2, 2]}),
    "padded pointwise": ((1, 8, 3, 3), (12, 8, 1, 1), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    "odd channels": ((2, 5, 6, 7), (7, 5, 2, 3), {"pads": [0, 2, 1, 0], "dilations": [2, 1]}),
    "same upper": ((1, 4, 8, 9), (4, 4, 3, 4), {"auto_pad": "SAME_UPPER", "strides": [2, 3]}),
    "same lower": ((1, 4, 8, 9), (4, 4, 3, 4), {"auto_pad": "SAME_LOWER", "strides": [2, 3]}),
    "groups": ((2, 16, 6, 6), (24, 8, 3, 3), {"group": 2}),
    "odd groups": ((2, 9, 6, 6), (15, 3, 3, 3), {"group": 3, "pads": [1, 1, 1, 1]}),
    "depthwise": ((2, 10, 9, 11), (10, 1, 3, 3), {"group": 10, "pads": [1, 1, 1, 1]}),
    "strided depthwise": ((1, 8, 12, 13), (8, 1, 5, 5), {"group": 8, "pads": [2, 2, 2, 2], "strides": [2, 2]}),
    "dilated depthwise": ((1, 8, 12, 13), (8, 1, 3, 3), {"group": 8, "dilations": [2, 3]}),
    "large depthwise": ((2, 64, 67, 70), (64, 1, 3, 3), {"group": 64}),
    "depth multiplier": ((1, 3, 6, 6), (6, 1, 3, 3), {"group": 3}),
    "1-D": ((2, 6, 40), (10, 6, 5), {"pads": [4, 0], "dilations": [2]}),
    "1-D depthwise": ((2, 6, 40), (6, 1, 5), {"group": 6}),
    "3-D": ((1, 4, 5, 6, 7), (6, 4, 2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1], "strides": [1, 2, 1]}),
    "large K": ((1, 2048, 7, 7), (4, 2048, 7, 7), {}),
    "empty batch": ((0, 4, 5, 5), (4, 4, 3, 3), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_conv_matches_onnxruntime(any_backend, rng, case):
    shape, weights, attributes = CASES[case]
    constants = {"w": make_random_array(rng, weights), "b": make_random_array(rng, weights[:1])}
    nodes = [make_node("Conv", "x w b", **attributes)]
    check_against_onnxruntime(any_backend, nodes, {"x": make_random_array(rng, shape)}, constants)


@given(st.data())
def test_random_geometry_with_input_weights_matches_onnxruntime(any_backend, data):
    def draw_pair(low, high):
        return data.draw(st.lists(st.integers(low, high), min_size=2, max_size=2))

    rng = np.random.default_rng(2)
    (channels, filters), kernel = draw_pair(2, 40), draw_pair(1, 4)
    feeds = {
        "x": make_random_array(rng, (2, channels, *draw_pair(7, 20))),
        "w": make_random_array(rng, (filters, channels, *kernel)),
    }
    conv = make_node(
        "Conv", "x w", strides=draw_pair(1, 3), dilations=draw_pair(1, 2), pads=draw_pair(0, 3) + draw_pair(0, 3)
    )
    check_against_onnxruntime(any_backend, [conv], feeds)


@pytest.mark.parametrize("storage", ["buffer", "image"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 5e-4), ("float32", 1e-6), ("float64", 1e-14)])
def test_execution_supports_each_dtype_and_storage(any_backend, rng, storage, dtype, tolerance):
    image, weights = make_random_array(rng, (1, 6, 8, 8), dtype), make_random_array(rng, (5, 6, 3, 3), dtype)
    inputs = [any_backend.tensor(image, storage), any_backend.tensor(weights)]
    conv = GLConv(any_backend)
    (y,) = conv.outputs_for(inputs)
    conv.onResize(inputs, [y])
    conv.onExecute(inputs, [y])
    patches = np.lib.stride_tricks.sliding_window_view(image.astype(np.float64), (3, 3), (2, 3))
    assert (y.storage, y.dtype) == (storage, dtype)
    assert compute_relative_error(y.numpy(), np.einsum("nchwij,ocij->nohw", patches, weights)) < tolerance


@pytest.mark.parametrize("case", ["odd channels", "odd groups", "depthwise"])
def test_padding_lanes_stay_zero(any_backend, rng, case):
    shape, weights, attributes = CASES[case]
    inputs = [
        any_backend.tensor(np.full(shape, np.inf, np.float32)),
        any_backend.tensor(make_random_array(rng, weights)),
    ]
    conv = GLConv(any_backend, channels_last=True, **attributes)
    (y,) = conv.outputs_for(inputs)
    y.view_as_stored().write(np.ones(y.spec.stored_shape, np.float32))
    conv.onResize(inputs, [y])
    conv.onExecute(inputs, [y])
    np.testing.assert_array_equal(y.numpy(packed=True), pack_reference(y.numpy(), y.packing, 1))


@pytest.mark.parametrize("case", ["3x3", "odd groups", "depthwise"])
def test_epilogue_supports_any_broadcast(any_backend, rng, case):
    shape, weights, attributes = CASES[case]
    nodes = [make_node("Conv", "x w", "c", **attributes), make_node("Add", "r c", "s"), make_node("Relu", "s")]
    x, constants = make_random_array(rng, shape), {"w": make_random_array(rng, weights)}
    n, c, h, w = shape[0], weights[0], *shape[2:]
    model = make_model(nodes, {"x": x, "r": x}, constants)
    session = InferenceSession(model, backend=any_backend)
    assert len(session.executor.graph.nodes) == 1
    for residual in [(n, c, h, w), (1, c, 1, 1), (1, 1, 1, 1), (n, 1, h, 1), (n, c, 1, 1)]:
        feeds = {"x": x, "r": make_random_array(rng, residual)}
        assert compute_relative_error(session.run(None, feeds)[0], run_onnxruntime(model, feeds)[0]) < 1e-6


@pytest.mark.parametrize(
    ("op", "weights", "attributes"),
    [("Conv", (6, 4, 3), {}), ("Conv", (6, 2, 3), {"group": 2}), ("Conv", (4, 1, 3), {"group": 4}),
     ("ConvTranspose", (4, 5, 2), {"strides": [2]})],
)  # fmt: skip
def test_spatial_mask_and_added_zeros_fuse_into_the_epilogue(any_backend, rng, op, weights, attributes):
    feeds = {"x": make_random_array(rng, (2, 4, 9)), "mask": make_random_array(rng, (2, 1, 7 if op == "Conv" else 18))}
    nodes = [
        make_node(op, "x w", "c", **attributes),
        make_node("Shape", "c", "shape"),
        make_node("ConstantOfShape", "shape", "zeros"),
    ]
    nodes += [make_node("Add", "c zeros", "sum"), make_node("Mul", "sum mask")]
    session = check_against_onnxruntime(any_backend, nodes, feeds, {"w": make_random_array(rng, weights)})
    with any_backend.profile() as timings:
        session.run(None, feeds)
    assert "elementwise/elementwise.comp" not in [dispatch.kernel.program.name for dispatch, _ in timings]


def test_residual_block_is_one_dispatch_for_each_convolution(backend, rng):
    constants = {name: make_random_array(rng, (8, 8, 3, 3)) for name in ("w0", "w1", "w2")}
    constants |= {name: rng.uniform(0.5, 2, 8).astype(np.float32) for name in ("scale", "shift", "mean", "variance")}
    nodes = [
        make_node("Conv", "x w0", "a", pads=[1] * 4),
        make_node("Conv", "a w1 mean", "b", pads=[1] * 4),
        make_node("BatchNormalization", "b scale shift mean variance", "c", epsilon=0.1),
        make_node("Relu", "c", "d"),
        make_node("Conv", "d w2", "e", pads=[1] * 4),
        make_node("BatchNormalization", "e scale shift mean variance", "f"),
        make_node("Add", "f a", "g"),
        make_node("Relu", "g"),
    ]
    feeds = {"x": make_random_array(rng, (2, 8, 6, 5))}
    session = check_against_onnxruntime(backend, nodes, feeds, constants)
    assert count_dispatches(session, feeds) == 3 + 2  # and one each to channels-last and back


@pytest.mark.parametrize(
    ("weights", "attributes", "message"),
    [
        ((4, 5, 3, 3), {}, r"weights \[4, 5, 3, 3\].*\[1, 4, 5, 5\]"),
        ((4, 4, 7, 3), {}, "extent 7 does not fit an axis of size 5"),
        ((4, 4, 3, 3), {"strides": [1]}, "strides must have 2 values"),
        ((3, 2, 3, 3), {"group": 2}, "multiple of group=2"),
    ],
)
def test_invalid_shapes_are_reported(backend, weights, attributes, message):
    with pytest.raises(GLBackendError, match=message):
        GLConv(backend, **attributes).outputs_for([backend.empty((1, 4, 5, 5)), backend.empty(weights)])


@pytest.mark.parametrize("execution_type", [GLConv, GLConvTranspose])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strides": 2}, "strides must be a sequence of integers, got 2"),
        ({"pads": [0.5] * 4}, "pads must be a sequence of integers"),
        ({"dilations": "11"}, "dilations must be a sequence of integers"),
        ({"auto_pad": "SAME"}, "auto_pad must be .* got 'SAME'"),
        ({"group": 0}, "group must be a positive integer, got 0"),
        ({"group": 2.0}, "group must be a positive integer, got 2.0"),
        ({"epilogue": "relu"}, "epilogue must be an Expression or None, got 'relu'"),
        ({"weight_shape": (4, 4, 3, 3)}, "weight_shape requires prepacked weights"),
    ],
)
def test_invalid_arguments_are_rejected(backend, execution_type, arguments, message):
    with pytest.raises(InvalidArgumentError, match=message):
        execution_type(backend, **arguments).outputs_for([backend.empty((1, 4, 5, 5)), backend.empty((4, 4, 3, 3))])


@pytest.mark.parametrize("execution_type", [GLConv, GLConvTranspose])
def test_bias_input_is_rejected_rather_than_ignored(backend, execution_type):
    inputs = [backend.empty((1, 4, 5, 5)), backend.empty((4, 4, 3, 3)), backend.empty((4, 1, 1))]
    with pytest.raises(InvalidArgumentError, match="takes 2 inputs, got 3"):
        execution_type(backend).outputs_for(inputs)
