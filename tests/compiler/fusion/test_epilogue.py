"""Fusion of elementwise nodes into GEMMs."""

import pytest

from tests.support.graphs import check_nodes, compile_nodes, find_node, get_operators, make_random_arrays


def fuse_nodes(backend, rng, nodes, outputs="y"):
    feeds = make_random_arrays(rng, **dict.fromkeys("xabcd", (1, 4, 4, 4)))
    constants = make_random_arrays(rng, w=(4, 4, 1, 1), m=(4, 4))
    check_nodes(backend, nodes, feeds, constants, outputs)
    return compile_nodes(backend, nodes, feeds, constants, outputs, last_pass="fuse_epilogues")


@pytest.mark.parametrize(("op", "weights"), [("Conv", "w"), ("ConvTranspose", "w"), ("MatMul", "m")])
def test_epilogue_operands_are_a_named_group(backend, rng, op, weights):
    graph = fuse_nodes(backend, rng, f"p = {op}(x, {weights}) s = Add(a, p) y = Relu(s)")
    node = find_node(graph, op)
    assert graph.nodes == [node] and "epilogue" in node.attributes
    assert list(node.get_group("epilogue_operands")) == [graph.inputs[1]]
    assert node.positional_inputs[-1] is not None


@pytest.mark.parametrize("operands", ["short, long", "long, short"])
def test_longer_branch_takes_the_epilogue(backend, rng, operands):
    graph = fuse_nodes(backend, rng, f"p = MatMul(x, m) long = MatMul(p, m) short = Conv(x, w) y = Add({operands})")
    assert [(node.op, "epilogue" in node.attributes) for node in graph] == [
        ("MatMul", False),
        ("Conv", False),
        ("MatMul", True),
    ]


@pytest.mark.parametrize(("elementwise", "outputs"), [("Relu(p)", "y p"), ("Sum(p, a, b, c, d)", "y")])
def test_shared_result_or_too_many_operands_prevent_the_epilogue(backend, rng, elementwise, outputs):
    graph = fuse_nodes(backend, rng, f"p = MatMul(x, m) y = {elementwise}", outputs)
    assert get_operators(graph) == ["MatMul", "Elementwise"]
