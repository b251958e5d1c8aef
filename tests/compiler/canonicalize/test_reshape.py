"""Constant shapes for Reshape."""

import pytest

from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import check_nodes, compile_nodes, get_operators, make_random_arrays


@pytest.mark.parametrize("shape", ["Shape(x)", "Shape<start=1>(x)", "Shape<start=-1>(x)", "Shape<end=1>(x)"])
def test_reshape_to_a_size_of_its_input(backend, rng, shape):
    nodes = f"s = {shape} n = Gather(s, first) sizes = Concat<axis=0>(n, rest) y = Reshape(x, sizes)"
    check_nodes(backend, nodes, make_random_arrays(rng, x=(2, 3, 4)), {"first": [0], "rest": [-1]})


@pytest.mark.parametrize(
    ("source", "sizes", "reshape", "expected"),
    [
        ("x", "rows, columns, rest", "Reshape", [0, 0, 2, -1]),
        ("x", "columns, rows, rest", "Reshape", None),
        ("other", "rows, columns, rest", "Reshape", None),
        ("x", "rows, columns, rest", "Reshape<allowzero=1>", None),
    ],
)
def test_reshape_to_its_input_sizes_gets_a_constant_shape(backend, rng, source, sizes, reshape, expected):
    nodes = f"""shape = Shape({source}) scalar = Gather(shape, zero) rows = Unsqueeze(scalar, first)
        columns = Gather(shape, second) sizes = Concat<axis=0>({sizes}) y = {reshape}(x, sizes)"""
    feeds = make_random_arrays(rng, x=(2, 3, 8), other=(3, 4))
    constants = {"zero": 0, "first": [0], "second": [1], "rest": [2, -1]}
    graph = compile_nodes(backend, nodes, feeds, constants, last_pass=Stage.BEFORE_DECOMPOSITION)
    if expected is None:
        assert "Concat" in get_operators(graph)
    else:
        assert get_operators(graph) == ["Reshape"]
        assert graph.first_node.inputs[1].constant.tolist() == expected
    check_nodes(backend, nodes, feeds, constants)
