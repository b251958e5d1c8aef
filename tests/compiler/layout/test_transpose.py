"""The passes that remove the cost of transposes."""

import pytest

from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import check_nodes, compile_nodes, find_node, get_operators, make_random_arrays


def compile_checked(backend, rng, nodes, last_pass, outputs="y"):
    feeds = make_random_arrays(rng, x=(1, 4, 4, 4), fed=(4,))
    constants = make_random_arrays(rng, w=(4, 4, 1, 1), m=(4, 4), scale=(4,), gamma=(4, 1, 1))
    check_nodes(backend, nodes, feeds, constants, outputs)
    return compile_nodes(backend, nodes, feeds, constants, outputs, last_pass=last_pass)


NORM = "t = Transpose<perm=[0,2,3,1]>(x) n = LayerNormalization(t, scale) y = Transpose<perm=[0,3,1,2]>(n)"


def test_normalization_between_inverse_transposes_moves_to_another_axis(backend, rng):
    graph = compile_checked(backend, rng, NORM, Stage.BEFORE_ELEMENTWISE_FUSION)
    assert get_operators(graph) == ["Standardize"]
    node = find_node(graph, "Standardize")
    assert node.attributes["axes"] == (1,) and node.inputs[1].constant.shape == (4, 1, 1)


@pytest.mark.parametrize(
    ("old", "new", "outputs"),
    [("[0,3,1,2]", "[0,3,2,1]", "y"), ("(t, scale)", "<axis=2>(t, m)", "y"), ("scale", "fed", "y"), ("", "", "y n")],
)
def test_normalization_near_miss_keeps_its_transposes(backend, rng, old, new, outputs):
    graph = compile_checked(backend, rng, NORM.replace(old, new), Stage.BEFORE_ELEMENTWISE_FUSION, outputs)
    assert get_operators(graph).count("Transpose") == 2


BLOCK = """c = Conv(x, w) t = Transpose<perm=[0,2,3,1]>(c) p = MatMul(t, m) u = Transpose<perm=[0,3,1,2]>(p)
    g = Mul(u, gamma) y = Add(g, c)"""


def test_elementwise_is_hoisted_to_the_matmul(backend, rng):
    graph = compile_checked(backend, rng, BLOCK, "hoist_elementwise_over_transposes")
    assert get_operators(graph)[-2:] == ["Elementwise", "Transpose"]
    assert find_node(graph, "MatMul").output.sole_consumer is find_node(graph, "Elementwise")


@pytest.mark.parametrize(
    ("old", "new", "outputs"),
    [
        ("Add(g, c)", "Add(g, x)", "y"),
        ("Add(g, c)", "Add(g, fed)", "y"),
        ("[0,3,1,2]", "[0,3,2,1]", "y"),
        ("MatMul(t, m)", "Softmax(t)", "y"),
        ("", "", "y p"),
    ],
)
def test_hoisting_near_miss_keeps_the_order(backend, rng, old, new, outputs):
    graph = compile_checked(backend, rng, BLOCK.replace(old, new), "hoist_elementwise_over_transposes", outputs)
    assert get_operators(graph)[-2:] == ["Transpose", "Elementwise"]


@pytest.mark.parametrize(
    ("perm", "consumer", "expected"),
    [
        ("0,3,1,2", "y = Conv(t, w)", "ChannelsFirst"),
        ("0,3,1,2", "r = Relu(t) y = MaxPool<kernel_shape=[2,2]>(r)", "ChannelsFirst"),
        ("0,3,2,1", "y = Conv(t, w)", "Transpose"),
        ("0,3,1,2", "y = MatMul(t, m)", "Transpose"),
    ],
)
def test_transpose_becomes_a_view_only_for_a_channels_last_consumer(backend, rng, perm, consumer, expected):
    graph = compile_checked(backend, rng, f"t = Transpose<perm=[{perm}]>(x) {consumer}", "convert_transposes_to_views")
    assert get_operators(graph)[0] == expected
