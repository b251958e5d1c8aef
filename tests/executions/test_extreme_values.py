"""Operators on values near the limits of float32, against NumPy in a wider type."""

import numpy as np
import pytest

from glbackend import functional as F
from tests.support.helpers import make_node
from tests.support.nodes import run_nodes


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("function", [lambda m, x: m.log(x), lambda m, x: x**0.5, lambda m, x: x**-0.015625])
def test_subnormals_are_exact_or_flush_to_zero(backend, function, dtype):
    limits = np.finfo(dtype)
    x = np.array([1, 3, 1000, 2**22, 2**limits.nmant - 1, -5, 0], dtype) * limits.smallest_subnormal
    actual = function(F, backend.tensor(x)).numpy()
    with np.errstate(all="ignore"):
        exact, flushed = function(np, x.astype("f8")), function(np, np.zeros(x.shape))
    assert (np.isclose(actual, exact, rtol=1e-5, atol=0, equal_nan=True) | (actual == flushed)).all(), actual


def test_lp_pool_handles_subnormals(backend):
    x = np.full((1, 1, 4), 1e-44, "f4")
    (y,) = run_nodes(backend, [make_node("LpPool", "x", kernel_shape=[4], p=1)], {"x": x})
    assert 0 <= y.item() < 1e-43


@pytest.mark.parametrize("magnitude", [3e38, -3e38, 3e-38])
@pytest.mark.parametrize(("shape", "axis"), [((5, 7), 1), ((300, 8), 0), ((200_000,), 0), ((30_000, 8), 0)])
def test_mean_covers_the_range_of_float32(any_backend, rng, shape, axis, magnitude):
    x = (magnitude * rng.uniform(0.5, 1, shape)).astype("f4")
    np.testing.assert_allclose(F.mean(any_backend.tensor(x), axis).numpy(), x.mean(axis, "f8"), rtol=1e-5)


def test_mean_keeps_infinities_and_nan(any_backend):
    x = np.float32([[np.inf, 1], [np.inf, -np.inf], [np.nan, 1], [-np.inf, 3e38]])
    np.testing.assert_array_equal(F.mean(any_backend.tensor(x), 1).numpy(), [np.inf, np.nan, np.nan, -np.inf])


@pytest.mark.parametrize("magnitude", [3e38, 3e-38])
@pytest.mark.parametrize("side", [2, 6])
def test_average_pools_cover_the_range_of_float32(backend, rng, side, magnitude):
    x = (magnitude * rng.uniform(0.5, 1, (1, 3, side, side))).astype("f4")
    nodes = [make_node("AveragePool", "x", "y", kernel_shape=[side, side]), make_node("GlobalAveragePool", "x", "z")]
    for y in run_nodes(backend, nodes, {"x": x}, outputs=("y", "z")):
        np.testing.assert_allclose(y, x.mean((2, 3), "f8", keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("input_count", [3, 9])
def test_variadic_mean_covers_the_range_of_float32(backend, rng, input_count):
    arrays = (rng.uniform(0.5, 1, (input_count, 3)) * [3e38, 1, 3e-38]).astype("f4")
    feeds = {f"x{index}": backend.tensor(x) for index, x in enumerate(arrays)}
    (y,) = run_nodes(backend, [make_node("Mean", " ".join(feeds))], feeds)
    np.testing.assert_allclose(y, arrays.mean(0, "f8"), rtol=1e-5)


def test_roi_align_does_not_overflow(backend):
    constants = {"rois": np.float32([[0, 0, 7, 7]]), "images": np.array([0])}
    (y,) = run_nodes(
        backend, [make_node("RoiAlign", "x rois images")], {"x": np.full((1, 1, 8, 8), 3e38, "f4")}, constants
    )
    np.testing.assert_allclose(y, 3e38, rtol=1e-5)


@pytest.mark.parametrize(
    ("qk_magnitude", "scale", "v_magnitude"), [(0, 1, 3e38), (1, 1, 3e38), (1, 1, 1e-30), (1e18, 1, 1), (1e20, 1e-5, 1)]
)
@pytest.mark.parametrize("key_count", [70, 256])
def test_attention_does_not_overflow(any_backend, rng, key_count, qk_magnitude, scale, v_magnitude):
    nodes = [make_node("Mul", "q scale", "scaled_q"), make_node("Mul", "k scale", "scaled_k")]
    nodes += [
        make_node("MatMul", "scaled_q scaled_k", "scores"),
        make_node("Softmax", "scores", "w"),
        make_node("MatMul", "w v"),
    ]
    q, k = ((qk_magnitude * rng.standard_normal(shape)).astype("f4") for shape in [(1, 4, 8), (1, 8, key_count)])
    v = (v_magnitude * rng.uniform(0.5, 1, (1, key_count, 8))).astype("f4")
    (y,) = run_nodes(any_backend, nodes, {"q": q, "k": k, "v": v}, {"scale": np.float32(scale)})
    scores = q.astype("f8") @ k * scale**2
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    np.testing.assert_allclose(y, weights / weights.sum(-1, keepdims=True) @ v, rtol=1e-5)
