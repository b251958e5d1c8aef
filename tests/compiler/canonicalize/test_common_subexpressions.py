"""Common subexpression elimination."""

import pytest

from tests.support.graphs import compile_nodes, make_random_arrays, make_scalars


@pytest.mark.parametrize(
    ("first", "second", "is_merged"),
    [
        ("Add(x, one)", "Add(x, also_one)", True),
        ("Add(x, one)", "Add(x, two)", False),
        ("Add(x, zero)", "Add(x, negative_zero)", False),
        ("Softmax<axis=0>(x)", "Softmax<axis=0>(x)", True),
        ("Softmax<axis=0>(x)", "Softmax<axis=1>(x)", False),
        ("RandomUniformLike(x)", "RandomUniformLike(x)", False),
    ],
)
def test_equal_nodes_are_merged_with_their_consumers(backend, rng, first, second, is_merged):
    nodes = f"a = {first} b = {second} y = Neg(a) z = Neg(b)"
    constants = make_scalars(one=1, also_one=1, two=2, zero=0, negative_zero=-0.0)
    feeds = make_random_arrays(rng, x=(2, 2))
    graph = compile_nodes(backend, nodes, feeds, constants, "y z", last_pass="eliminate_common_subexpressions")
    assert (graph.outputs[0] is graph.outputs[1]) == is_merged
