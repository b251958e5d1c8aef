import numpy as np
import pytest

from glbackend import GLBackendError, GLTopK, InvalidArgumentError
from tests.support.helpers import assert_matches, check_against_onnxruntime, make_node, make_random_array
from tests.support.nodes import run_nodes, run_stages


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [
        ((3, 7), 1, 3),
        ((2, 150, 3), 1, 150),
        ((2, 20_011), -1, 50),
        ((5000,), 0, 1),
        ((1500, 2), 0, 700),
        ((3, 4), 0, 0),
    ],
)
def test_top_k_is_stable(backend, rng, largest, shape, axis, k):
    x = rng.integers(0, max(shape) // 2, shape).astype(np.float32)
    order = np.argsort(-x if largest else x, axis, kind="stable").take(range(k), axis)
    nodes = [make_node("TopK", "x k", "y i", axis=axis, largest=largest)]
    actual = run_nodes(backend, nodes, {"x": x, "k": np.array([k])}, outputs=["y", "i"])
    assert_matches(actual, [np.take_along_axis(x, order, axis), order], 0)


@pytest.mark.parametrize(
    ("dtype", "shape", "k", "largest"),
    [
        ("float32", (5, 4096, 1), 64, 1), ("float32", (5, 8195, 2), 7, 0), ("float32", (5, 4100, 1), 300, 1),
        ("float16", (5, 257, 3), 1, 1), ("float16", (5, 300, 1), 100, 0), ("int32", (5, 1000, 1), 50, 0),
        ("int8", (5, 5000, 1), 20, 1), ("uint32", (5, 700, 1), 5, 1),
    ],
)  # fmt: skip
def test_top_k_selects_a_small_k_from_long_rows(backend, rng, dtype, shape, k, largest):
    x = make_random_array(rng, shape, dtype)
    if x.dtype.kind == "f":
        extremes = np.array([-np.inf, np.inf], dtype)
        x[0, ::9, 0] = rng.choice([np.nan, -np.nan, np.inf, -np.inf], len(x[0, ::9]))
        x[1] = rng.choice([0.0, -0.0], x[1].shape)
    else:
        extremes = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    x[2], x[3] = extremes[1 - largest], np.sort(x[3], 0)
    x[4, np.arange(shape[1]) % 128 < k] = extremes[largest]  # a few invocations load all of the top k
    ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
    order = np.argsort(-ranks if largest else ranks, 1, kind="stable")[:, :k]
    nodes = [make_node("TopK", "x k", "y i", axis=1, largest=largest)]
    actual = run_nodes(backend, nodes, {"x": x}, {"k": np.array([k])}, ["y", "i"])
    assert_matches(actual, [np.take_along_axis(x, order, 1), order], 0)


@pytest.mark.parametrize("dtype", ["float16", "int8", "uint64"])
def test_top_k_supports_other_dtypes(backend, rng, dtype):
    x = make_random_array(rng, (3, 21), dtype)
    if dtype == "float16":
        x[0, 3] = np.nan  # counts as the largest
    (y,) = run_nodes(backend, [make_node("TopK", "x k", "y i")], {"x": x}, {"k": np.array([5])})
    np.testing.assert_array_equal(y, np.sort(x)[:, :-6:-1])


def test_top_k_accepts_k_as_an_attribute_and_rejects_a_large_k(backend, rng):
    feeds = {"x": make_random_array(rng, (3, 7))}
    check_against_onnxruntime(backend, [make_node("TopK", "x", "y i", k=2)], feeds, outputs=["y", "i"], opset=9)
    with pytest.raises(GLBackendError, match=r"k must be at most 7, the size of axis 1 .* got 8"):
        run_nodes(backend, [make_node("TopK", "x", "y i", k=8)], feeds, opset=9)


@pytest.mark.parametrize(("storage", "axis", "largest"), [("buffer", -1, True), ("image", 1, False)])
def test_gl_top_k_returns_values_and_indices(backend, rng, storage, axis, largest):
    x = make_random_array(rng, (2, 7, 9))
    indices = np.argsort(-x if largest else x, axis).take(range(3), axis)
    actual = run_stages(GLTopK(backend, 3, axis, largest=largest), [backend.tensor(x, storage)])
    assert_matches(actual, [np.take_along_axis(x, indices, axis), indices], 0)


@pytest.mark.parametrize(
    ("k", "axis", "message"), [(-1, 0, "got -1"), (1.5, 0, "got 1.5"), (3, 0, "at most 2"), (1, 2, "axis 2")]
)
def test_gl_top_k_rejects_invalid_arguments(backend, k, axis, message):
    with pytest.raises(InvalidArgumentError, match=message):
        GLTopK(backend, k, axis).outputs_for([backend.empty((2, 3))])
