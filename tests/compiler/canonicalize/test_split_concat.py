"""Cancelling a Split against a Concat."""

import pytest

from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import check_nodes, compile_nodes, find_node, make_random_arrays


@pytest.mark.parametrize("concat", ["<axis=0>(a, b)", "<axis=1>(a, b)", "<axis=0>(b, a)", "<axis=0>(a, a, b, b)"])
def test_concat_of_split(backend, rng, concat):
    nodes = f"a, b = Split<num_outputs=2>(x) y = Concat{concat}"
    check_nodes(backend, nodes, make_random_arrays(rng, x=(4, 3)), outputs="y b")


@pytest.mark.parametrize(
    ("concat", "expected"),
    [
        ("<axis=0>(a, b)", "x"),
        ("<axis=0>(a, a, b, b)", "a x b"),
        ("<axis=1>(a, b)", "a b"),
        ("<axis=0>(b, a)", "b a"),
    ],
)
def test_concat_takes_the_input_of_a_complete_split(backend, rng, concat, expected):
    nodes, feeds = f"a, b = Split<num_outputs=2>(x) y = Concat{concat}", make_random_arrays(rng, x=(4, 3))
    graph = compile_nodes(backend, nodes, feeds, last_pass=Stage.BEFORE_ELEMENTWISE_FUSION)
    splits = [node for node in graph if node.op == "Split"]
    names = dict(zip([*graph.inputs, *(y for node in splits for y in node.outputs)], "xab", strict=False))
    assert [names[x] for x in find_node(graph, "Concat").inputs] == expected.split()
