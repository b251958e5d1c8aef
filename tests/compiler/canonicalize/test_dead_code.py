"""Dead code elimination."""

import pytest

from tests.support.graphs import compile_nodes, get_operators, make_random_arrays


@pytest.mark.parametrize(("outputs", "expected"), [("y", ["Softmax"]), ("y c", ["Softmax", "Split", "MatMul"])])
def test_only_ancestors_of_the_outputs_remain(backend, rng, outputs, expected):
    nodes = "y = Softmax(x) a, b = Split<num_outputs=2>(y) c = MatMul(b, w)"
    feeds, constants = make_random_arrays(rng, x=(2, 2)), make_random_arrays(rng, w=(2, 2))
    graph = compile_nodes(backend, nodes, feeds, constants, outputs, last_pass="eliminate_dead_code")
    assert get_operators(graph) == expected
    assert len(graph.constants) == expected.count("MatMul")
