"""Fusion of elementwise nodes with each other."""

import pytest

from tests.support.graphs import check_nodes, compile_nodes, get_operators, make_random_arrays, make_scalars


def fuse_nodes(backend, nodes, feeds, constants=None, outputs="y"):
    check_nodes(backend, nodes, feeds, constants, outputs)
    return compile_nodes(backend, nodes, feeds, constants, outputs, last_pass="fuse_elementwise")


SWISH = "a = Add(x, one) s = Sigmoid(a) y = Mul(a, s)"


def test_chain_with_a_reused_value_becomes_one_node(backend, rng):
    graph = fuse_nodes(backend, SWISH, make_random_arrays(rng, x=(3, 4)), make_scalars(one=1))
    (node,) = graph
    assert list(node.inputs) == graph.inputs
    terms = node.attributes["expression"].terms
    assert [term.op for term in terms if term.is_node_output] == ["add", "sigmoid"]


@pytest.mark.parametrize(("outputs", "node_count"), [("y a", 2), ("y s", 3)])
def test_value_with_another_consumer_is_not_fused(backend, rng, outputs, node_count):
    graph = fuse_nodes(backend, SWISH, make_random_arrays(rng, x=(3, 4)), make_scalars(one=1), outputs)
    assert get_operators(graph) == ["Elementwise"] * node_count


@pytest.mark.parametrize(("input_count", "node_count"), [(6, 1), (7, 2)])
def test_chain_is_cut_at_the_input_limit(backend, rng, input_count, node_count):
    nodes = "s0 = Neg(x0)" + "".join(f"s{i} = Add(s{i - 1}, x{i})" for i in range(1, input_count))
    feeds = make_random_arrays(rng, **{f"x{i}": (4,) for i in range(input_count)})
    assert len(fuse_nodes(backend, nodes, feeds, outputs=f"s{input_count - 1}").nodes) == node_count


def test_shape_derived_producer_stays_separate(backend, rng):
    nodes = "n = Size(x) count = Cast<to=1>(n) y = Div(x, count)"
    graph = fuse_nodes(backend, nodes, make_random_arrays(rng, x=(3, 4)))
    assert [node.output.is_shape_derived for node in graph] == [True, True, False]
