"""GLPool and the pooling operators."""

import numpy as np
import pytest

from glbackend import GLPool, InferenceSession, InvalidArgumentError
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)

WINDOWS = [
    ((2, 6, 13, 12), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 3, 8, 9), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
    ((1, 3, 8, 9), {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1}),
    ((1, 4, 8, 9), {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    ((2, 5, 17), {"kernel_shape": [4], "strides": [3]}),
    ((1, 2, 5, 6, 7), {"kernel_shape": [2, 3, 2], "pads": [1, 0, 0, 0, 1, 1]}),
]


def check_planar_and_packed(backend, pool, x):
    model = make_model([pool], {"x": x}, outputs=pool.output)
    session, expected = InferenceSession(model, backend=backend), run_onnxruntime(model, {"x": x})
    for feed in (x, backend.tensor(x, storage="image")):
        assert_matches(session.run(None, {"x": feed}), expected)


@pytest.mark.parametrize(("shape", "window"), WINDOWS)
@pytest.mark.parametrize(
    ("op", "options"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}), ("LpPool", {"p": 3})],
)
def test_pool_matches_onnxruntime(backend, rng, shape, window, op, options):
    check_planar_and_packed(backend, make_node(op, "x", **window, **options), make_random_array(rng, shape) - 2)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_indices_of_dilated_max_pool_match_onnxruntime(backend, rng, order, dtype):
    pool = make_node(
        "MaxPool", "x", "y i", kernel_shape=[2, 3], dilations=[2, 1], pads=[1, 1, 0, 1], storage_order=order
    )
    check_planar_and_packed(backend, pool, make_random_array(rng, (2, 5, 7, 6), dtype))


def test_max_pool_propagates_nan_and_negative_infinity(backend):
    x = backend.tensor(np.array([[[np.nan, 1, 1, np.nan, -np.inf, -np.inf]]], np.float32), storage="image")
    pool = GLPool(backend, "max", [2], strides=[2])
    (y,) = pool.outputs_for([x])
    pool.onResize([x], [y])
    pool.onExecute([x], [y])
    np.testing.assert_array_equal(y.numpy(), [[[np.nan, np.nan, -np.inf]]])


def test_lp_pool_propagates_nan(backend):
    x = np.array([[[1, np.nan, 0, 0, np.inf]]], np.float32)
    check_against_onnxruntime(backend, [make_node("LpPool", "x", kernel_shape=[2])], {"x": x})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"op": "min"}, "op must be .* got 'min'"),
        ({"kernel_shape": 2}, "kernel_shape must be a sequence of integers, got 2"),
        ({"kernel_shape": [2, 2]}, r"kernel_shape must have 1 values of at least 1, got \[2, 2\]"),
        ({"strides": [1.5]}, "strides must be a sequence of integers"),
        ({"p": 0}, "p must be a positive number, got 0"),
        ({"p": "2"}, "p must be a positive number, got '2'"),
        ({"indices": True}, "indices must be .* got True"),
        ({"op": "mean", "indices": "C"}, "indices must be .* got 'C' for 'mean'"),
    ],
)
def test_invalid_arguments_are_rejected(backend, arguments, message):
    with pytest.raises(InvalidArgumentError, match=message):
        GLPool(backend, **{"op": "max", "kernel_shape": [2], **arguments}).outputs_for([backend.empty((1, 2, 6))])
