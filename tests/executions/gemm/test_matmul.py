"""GLMatMul, and the MatMul and Gemm operators."""

import numpy as np
import pytest

from glbackend import GLBackendError, GLMatMul
from glbackend import functional as F
from tests.support.helpers import (
    check_against_onnxruntime,
    compute_relative_error,
    count_dispatches,
    make_node,
    make_random_array,
)


def run_matmul(backend, a, b):
    inputs = [backend.tensor(a), backend.tensor(b)]
    matmul = GLMatMul(backend)
    outputs = matmul.outputs_for(inputs)
    matmul.onResize(inputs, outputs)
    matmul.onExecute(inputs, outputs)
    return outputs[0].numpy()


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((64, 48), (48, 72)),
        ((1, 300), (300, 100)),
        ((3, 1030), (1030, 37)),
        ((5, 1, 64), (5, 64, 77)),
        ((1, 9000), (9000, 40)),
        ((1, 40), (40, 35001)),
        ((700, 2, 3), (700, 3, 5)),
        ((33, 17), (17, 29)),
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 3, 7, 8), (8, 12)),
        ((7, 8), (1, 1, 8, 12)),
        ((7, 8), (3, 8, 12)),
        ((2, 3, 7, 9), (2, 3, 9, 5)),
        ((2, 1, 4, 4), (3, 4, 4)),
        ((250, 530), (530, 256)),
        ((3, 0), (0, 5)),
        ((0, 4), (4, 5)),
        ((2, 300_000), (300_000, 3)),  # exceeds llvmpipe's loop limit
    ],
)
def test_matmul_matches_numpy(any_backend, rng, a_shape, b_shape):
    a, b = make_random_array(rng, a_shape), make_random_array(rng, b_shape)
    assert compute_relative_error(run_matmul(any_backend, a, b), np.asarray(a.astype(np.float64) @ b)) < 1e-5


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64"])
def test_integers_are_exact(any_backend, rng, dtype):
    a, b = make_random_array(rng, (9, 13), dtype), make_random_array(rng, (13, 6), dtype)
    np.testing.assert_array_equal(run_matmul(any_backend, a, b), a @ b)


@pytest.mark.parametrize("rows", [3, 6])
def test_infinities_stay_in_their_row_and_column(any_backend, rng, rows):
    a, b = make_random_array(rng, (rows, 7)), make_random_array(rng, (7, 5))
    a[2, 0] = b[6, 0] = np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(run_matmul(any_backend, a, b), a @ b, rtol=1e-4, atol=1e-5)


def test_results_are_correct_beyond_the_grid_and_binding_limits(small_backend, rng):
    a, b = make_random_array(rng, (150, 70)), make_random_array(rng, (70, 130))
    assert compute_relative_error(run_matmul(small_backend, a, b), a @ b) < 1e-6


@pytest.mark.parametrize("bias", [(), (6,), (1, 6), (5, 1), (5, 6)])
@pytest.mark.parametrize("transposes", [(0, 1), (1, 0)])
def test_gemm_matches_onnxruntime(any_backend, rng, bias, transposes):
    a, b = (
        make_random_array(rng, shape[::-1] if is_transposed else shape)
        for shape, is_transposed in zip([(5, 9), (9, 6)], transposes, strict=True)
    )
    gemm = make_node("Gemm", "a b c", alpha=0.5, beta=-2.0, transA=transposes[0], transB=transposes[1])
    check_against_onnxruntime(any_backend, [gemm], {"a": a}, {"b": b, "c": make_random_array(rng, bias)})


def test_dense_layer_is_one_dispatch(backend, rng):
    feeds, constants = (
        {"x": make_random_array(rng, (3, 40))},
        {"w": make_random_array(rng, (64, 40)), "b": make_random_array(rng, 64)},
    )
    session = check_against_onnxruntime(
        backend, [make_node("Gemm", "x w b", "h", transB=1), make_node("Relu", "h")], feeds, constants
    )
    assert count_dispatches(session, feeds) == 1


@pytest.mark.parametrize(
    "sizes", [["batch_sizes", "columns"], ["full_shape"], ["zero_copies"], ["batch_sizes", "split_columns"]]
)
def test_flattened_dense_layer_fuses_with_its_activation(backend, rng, sizes):
    constants = {"w": make_random_array(rng, (8, 12)), "b": make_random_array(rng, 12), "flat": np.int64([-1, 8])}
    constants |= {"columns": np.int64([12]), "full_shape": np.int64([-1, 3, 12]), "split_columns": np.int64([2, 6])}
    constants["zero_copies"] = np.int64([0, 1, 12])
    nodes = [make_node("Shape", "x", "batch_sizes", end=-1), make_node("Concat", " ".join(sizes), "shape", axis=0)]
    nodes += [
        make_node("Reshape", "x flat", "rows"),
        make_node("Gemm", "rows w b", "g"),
        make_node("Reshape", "g shape", "h"),
    ]
    feeds = {"x": make_random_array(rng, (2, 3, 8))}
    session = check_against_onnxruntime(backend, [*nodes, make_node("Relu", "h")], feeds, constants)
    assert count_dispatches(session, feeds) <= 1 + (sizes[-1] in ("zero_copies", "split_columns"))


def test_mismatched_shapes_are_reported(backend):
    with pytest.raises(GLBackendError, match=r"\[2, 3\] and \[4, 5\]"):
        GLMatMul(backend).outputs_for([backend.empty((2, 3)), backend.empty((4, 5))])


@pytest.mark.parametrize(
    "function",
    [
        lambda module, x: module.exp(x),
        lambda module, x: module.sin(x),
        lambda module, x: module.log1p(x),
        lambda module, x: (x + x * x) - x,
        lambda module, x: (x * 2.0**50).astype(np.int64) if module is np else F.astype(x * 2.0**50, np.int64),
    ],
)
def test_epilogue_keeps_float64_precision(any_backend, rng, function):
    x = 1 + rng.random((40, 16))
    y = any_backend.compile(lambda a, b: function(F, F.matmul(a, b)))(x, np.eye(16))
    np.testing.assert_allclose(y.numpy(), function(np, x), rtol=1e-14)
