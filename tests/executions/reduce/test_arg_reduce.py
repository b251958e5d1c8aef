import numpy as np
import pytest

from glbackend import GLBackendError
from tests.support.helpers import assert_matches, check_against_onnxruntime, make_node
from tests.support.nodes import run_nodes


@pytest.mark.parametrize(("op", "last"), [("ArgMax", 0), ("ArgMin", 1)])
@pytest.mark.parametrize(("shape", "axis"), [((3, 7, 8), 1), ((5, 13), -1), ((2, 70_001), 1), ((30_001, 3), 0)])
def test_arg_reduce_breaks_ties(any_backend, rng, op, last, shape, axis):
    feeds = {"x": rng.integers(0, max(shape) // 4, shape).astype(np.float32)}
    check_against_onnxruntime(any_backend, [make_node(op, "x", axis=axis, select_last_index=last)], feeds)


def test_arg_max_finds_nan_and_the_lowest_value(any_backend):
    x = np.array([[-np.inf] * 3, [1, np.nan, np.nan], [np.inf, 0, np.nan]], np.float32)
    for values in (x, np.array([[-128] * 3, [1, 5, 5]], np.int8), np.array([[2**62, 2**62 + 1]])):
        indices = run_nodes(any_backend, [make_node("ArgMax", "x", axis=1, keepdims=0)], {"x": values})
        assert_matches(indices, [values.argmax(1)])


@pytest.mark.parametrize("axis", [1, 2])
def test_arg_max_ignores_padding_lanes(any_backend, rng, axis):
    feeds, constants = {"x": rng.random((2, 4, 5, 3), np.float32)}, {"w": -rng.random((6, 4, 1, 1), np.float32)}
    check_against_onnxruntime(
        any_backend, [make_node("Conv", "x w", "c"), make_node("ArgMax", "c", axis=axis)], feeds, constants
    )


def test_arg_max_rejects_an_empty_axis(backend):
    with pytest.raises(GLBackendError, match=r"axis 1 of .* is empty"):
        run_nodes(backend, [make_node("ArgMax", "x", axis=1)], {"x": np.zeros((2, 0), np.float32)})
