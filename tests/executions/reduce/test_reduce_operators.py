import numpy as np
import pytest

from tests.support.helpers import assert_matches, check_against_onnxruntime, make_node, make_random_array
from tests.support.nodes import run_nodes


@pytest.mark.parametrize("op", ["Sum", "Prod", "Max", "Min", "Mean", "SumSquare", "L1", "L2", "LogSum", "LogSumExp"])
def test_reduce_accepts_axes_as_attribute_and_as_input(backend, rng, op):
    feeds = {"x": rng.uniform(-0.5, 2, (3, 4, 5)).astype(np.float32)}
    check_against_onnxruntime(backend, [make_node(f"Reduce{op}", "x", axes=[0, -1], keepdims=0)], feeds, opset=11)
    check_against_onnxruntime(backend, [make_node(f"Reduce{op}", "x axes")], feeds, {"axes": np.array([2, 0])})


@pytest.mark.parametrize("op", ["SumSquare", "L1", "L2", "Mean"])
def test_reduce_supports_integers(backend, rng, op):
    feeds = {"x": rng.integers(-900, 900, (3, 50), np.int32)}
    check_against_onnxruntime(backend, [make_node(f"Reduce{op}", "x", axes=[1])], feeds, opset=13)


def test_empty_axes_follow_noop_with_empty_axes(backend, rng):
    x = make_random_array(rng, (3, 4))
    (total,) = run_nodes(backend, [make_node("ReduceSumSquare", "x")], {"x": x})
    (squares,) = run_nodes(backend, [make_node("ReduceSumSquare", "x", noop_with_empty_axes=1)], {"x": x})
    assert_matches([total, squares], [np.sum(x * x, keepdims=True), x * x])


def test_log_sum_exp_handles_extreme_values(any_backend):
    inf = np.inf
    x = np.array([[1000, 1000], [-1000, -1000], [-inf, -inf], [inf, 0], [np.nan, 0], [-inf, 3]], np.float32)
    expected = np.array([1000 + np.log(2), -1000 + np.log(2), -inf, inf, np.nan, 3], np.float32)
    nodes = [make_node("ReduceLogSumExp", "x", axes=[1], keepdims=0)]
    assert_matches(run_nodes(any_backend, nodes, {"x": x}, opset=13), [expected], 1e-7)
    assert_matches(run_nodes(any_backend, nodes, {"x": x[:2, :0]}, opset=13), [np.full(2, -inf, np.float32)])
