import pytest

from tests.support.helpers import check_against_onnxruntime, count_dispatches, make_node, make_random_array


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool"])
def test_global_pool_after_a_convolution_is_one_dispatch(any_backend, rng, op):
    feeds, constants = {"x": make_random_array(rng, (2, 8, 7, 7))}, {"w": make_random_array(rng, (64, 8, 1, 1))}
    nodes = [make_node("Conv", "x w", "c"), make_node(op, "c", "p"), make_node("Flatten", "p")]
    session = check_against_onnxruntime(any_backend, nodes, feeds, constants)
    assert count_dispatches(session, feeds) == 3  # with the one to channels-last


@pytest.mark.parametrize("p", [1, 2, 3])
def test_global_lp_pool_matches_onnxruntime(backend, rng, p):
    check_against_onnxruntime(
        backend, [make_node("GlobalLpPool", "x", p=p)], {"x": make_random_array(rng, (2, 3, 4, 5))}
    )
