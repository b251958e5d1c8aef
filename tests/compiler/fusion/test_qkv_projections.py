"""Merging the projections of attention's queries, keys and values."""

import re

import pytest

from tests.support.graphs import check_nodes, compile_nodes, find_node, get_operators, make_random_arrays

LAYER = """q = MatMul(x, wq) k = MatMul(x, wk) p = MatMul(x, wv) v = Add(p, bias) kt = Transpose<perm=[0,2,1]>(k)
    s = MatMul(q, kt) w = Softmax(s) y = MatMul(w, v)"""


def merge_nodes(backend, rng, nodes, outputs="y", bias_shape=(8,)):
    feeds = make_random_arrays(rng, x=(2, 5, 8), other=(2, 5, 8), fed=(8, 8))
    constants = make_random_arrays(rng, wq=(8, 8), wk=(8, 8), wv=(8, 8), bias=bias_shape)
    check_nodes(backend, nodes, feeds, constants, outputs, tolerance=1e-4)
    return compile_nodes(backend, nodes, feeds, constants, outputs, last_pass="merge_qkv_projections")


def test_projections_become_one_matmul(backend, rng):
    graph = merge_nodes(backend, rng, LAYER)
    assert get_operators(graph) == ["Concat", "Concat", "MatMul", "Elementwise", "Attention"]
    attention = find_node(graph, "Attention")
    assert set(attention.positional_inputs) == {find_node(graph, "Elementwise").output}
    splits = [(chain[0].op, chain[0].output_index) for chain in attention.attributes["view_chains"]]
    assert splits == [("Split", 0), ("Split", 1), ("Split", 2)]


def test_other_consumer_of_a_projection_reads_a_split(backend, rng):
    graph = merge_nodes(backend, rng, LAYER, "y k")
    assert graph.outputs[1] is find_node(graph, "Split").outputs[1]


def test_layers_with_shared_weights_share_their_concatenation(backend, rng):
    second_layer = re.sub(r"\b(q|k|p|v|kt|s|w|y)\b", r"\g<1>2", LAYER).replace("(x,", "(other,")
    graph = merge_nodes(backend, rng, LAYER.replace("Add(p, bias)", "Identity(p)") + second_layer, "y y2")
    assert get_operators(graph).count("MatMul") == 2 and get_operators(graph).count("Concat") == 2


@pytest.mark.parametrize(
    ("old", "new", "bias_shape", "matmul_count"),
    [
        ("MatMul(x, wq)", "MatMul(other, wq)", (8,), 2),
        ("MatMul(x, wk)", "MatMul(x, fed)", (8,), 2),
        ("MatMul(x, wv)", "MatMul(other, wv)", (8,), 3),
        ("Add(p, bias)", "Sub(p, bias)", (8,), 3),
        ("", "", (5, 8), 3),
    ],
)
def test_incompatible_projection_stays_separate(backend, rng, old, new, bias_shape, matmul_count):
    graph = merge_nodes(backend, rng, LAYER.replace(old, new), bias_shape=bias_shape)
    assert get_operators(graph).count("MatMul") == matmul_count
