import numpy as np
import pytest

from tests.support.helpers import assert_matches, check_against_onnxruntime, make_node, make_random_array
from tests.support.nodes import run_nodes


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3, 8), 1), ((2, 37, 5), -2), ((300_001,), 0), ((2, 40_000), 1), ((9000, 3), 0), ((4, 1), 1), ((3, 0), 1)],
)
def test_cumsum_is_exact_for_integers(any_backend, rng, shape, axis):
    feeds = {"x": rng.integers(-99, 99, shape, np.int32)}
    nodes = [make_node("CumSum", "x axis"), make_node("CumSum", "x axis", "z", exclusive=1, reverse=1)]
    check_against_onnxruntime(any_backend, nodes, feeds, {"axis": np.array(axis)}, ["y", "z"])


def test_cumsum_accumulates_float16_in_float32(any_backend):
    (y,) = run_nodes(any_backend, [make_node("CumSum", "x axis")], {"x": np.ones(5001, "f2")}, {"axis": np.array(0)})
    np.testing.assert_array_equal(y, np.arange(1, 5002).astype("f2"))


def test_exclusive_cumprod_propagates_zeros_and_infinities(any_backend):
    x = np.array([[2, 3, 0, 5, 7], [2, -np.inf, 3, 1, 1]], np.float32)
    actual = run_nodes(
        any_backend, [make_node("CumProd", "x axis", exclusive=1)], {"x": x}, {"axis": np.array(1)}, opset=26
    )
    assert_matches(actual, [np.array([[1, 2, 6, 0, 0], [1, 2, -np.inf, -np.inf, -np.inf]], np.float32)], 0)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-14)])
def test_log_cum_sum_exp_matches_numpy(any_backend, rng, dtype, tolerance):
    x = 100 * make_random_array(rng, (3, 50), dtype)
    x[0, :3], x[1, 5], x[1, 9] = -np.inf, np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp.accumulate(x, 1)
    assert_matches(
        run_nodes(any_backend, [make_node("LogCumSumExp", "x", axis=1)], {"x": x}, opset=29), [expected], tolerance
    )
