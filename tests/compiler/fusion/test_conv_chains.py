"""Fusion of chains of convolutions."""

import pytest

from tests.support.graphs import check_nodes, compile_nodes, get_operators, make_random_arrays

INVERTED_RESIDUAL = "a = Conv(x, pointwise, bias) r = Relu(a) y = Conv<group=4>(r, depthwise)"
EXCITATION = """m = GlobalAveragePool(x) a = Conv(m, pointwise) r = Relu(a) b = Conv(r, pointwise, bias) s = Sigmoid(b)
    y = Mul(s, x)"""
CONCAT = "c = Concat<axis=1>(x, other) y = Conv(c, wide)"


def fuse_nodes(backend, rng, nodes, outputs="y"):
    feeds = make_random_arrays(rng, x=(1, 4, 5, 5), other=(1, 4, 5, 5))
    constants = make_random_arrays(rng, pointwise=(4, 4, 1, 1), depthwise=(4, 1, 3, 3), wide=(4, 8, 1, 1), bias=(4,))
    constants |= {"spatial": [-1, 2], "width": [3]}
    check_nodes(backend, nodes, feeds, constants, outputs)
    return compile_nodes(backend, nodes, feeds, constants, outputs)


@pytest.mark.parametrize(
    ("nodes", "op", "group_sizes"),
    [
        (INVERTED_RESIDUAL, "PointwiseDepthwiseConv", {"first_parameters": 2, "second_parameters": 1}),
        (EXCITATION, "SqueezeExcitation", {"first_parameters": 1, "second_parameters": 2}),
        (EXCITATION.replace("GlobalAveragePool(x)", "ReduceMean(x, spatial)"), "SqueezeExcitation", {}),
        (CONCAT, "ConcatConv", {"concat_inputs": 2}),
    ],
)
def test_chain_becomes_one_node_with_named_groups(backend, rng, nodes, op, group_sizes):
    graph = fuse_nodes(backend, rng, nodes)
    assert get_operators(graph) == [op]
    (node,) = graph
    assert None not in node.inputs
    assert {name: len(node.get_group(name)) for name in group_sizes} == group_sizes


@pytest.mark.parametrize(
    ("nodes", "outputs", "conv_count"),
    [
        (INVERTED_RESIDUAL, "y r", 2),
        (INVERTED_RESIDUAL.replace("Conv(x", "Conv<strides=[2,2]>(x"), "y", 2),
        (INVERTED_RESIDUAL.replace("Relu(a)", "Add(a, x)"), "y", 2),
        (EXCITATION, "y m", 2),
        (EXCITATION.replace("Mul(s, x)", "Mul(s, other)"), "y", 2),
        (EXCITATION.replace("GlobalAveragePool(x)", "ReduceMean(x, width)"), "y", 2),
        (CONCAT, "y c", 1),
        (CONCAT.replace("axis=1", "axis=2").replace("wide", "pointwise"), "y", 1),
    ],
)
def test_near_miss_keeps_its_convolutions(backend, rng, nodes, outputs, conv_count):
    assert get_operators(fuse_nodes(backend, rng, nodes, outputs)).count("Conv") == conv_count
