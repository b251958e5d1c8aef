"""Fusion of attention."""

import numpy as np
import pytest

from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import (
    check_nodes,
    compile_nodes,
    find_node,
    get_operators,
    make_random_arrays,
    make_scalars,
)
from tests.support.helpers import make_random_array


@pytest.mark.parametrize("outputs", ["y", "y s", "y t", "y w", "y o"])
def test_attention_with_a_shared_intermediate(any_backend, rng, outputs):
    nodes = "s = MatMul(q, k) t = Mul(s, scale) w = Softmax(t) o = MatMul(w, v) y = Transpose<perm=[1,0,2]>(o)"
    feeds = make_random_arrays(rng, q=(2, 5, 8), k=(2, 8, 6), v=(2, 6, 8))
    check_nodes(any_backend, nodes, feeds, make_scalars(scale=0.3), outputs)


def test_attention_whose_values_come_from_a_later_attention(any_backend, rng):
    nodes = """s = MatMul(q, k) w = Softmax(s)
        s2 = MatMul(q2, k) w2 = Softmax(s2) g = Where(mask, zero, w2) o = MatMul(g, v) t = Transpose<perm=[0,2,1]>(o)
        y = MatMul(w, t)"""
    feeds = make_random_arrays(rng, **dict.fromkeys(["q", "q2", "k", "v"], (2, 8, 8)))
    check_nodes(any_backend, nodes, feeds | {"mask": make_random_array(rng, (2, 8, 1), bool)}, make_scalars(zero=0))


@pytest.mark.parametrize("shape", [(5, 6), (2, 5, 6), (6,)])
def test_attention_whose_product_only_supplies_a_dtype(any_backend, rng, shape):
    nodes = "s = MatMul(q, k) t = CastLike(scores, s) w = Softmax(t) y = MatMul(w, v)"
    check_nodes(any_backend, nodes, make_random_arrays(rng, q=(2, 5, 8), k=(2, 8, 6), v=(6, 8), scores=shape))


def test_attention_operand_scaled_from_a_scalar(any_backend, rng):
    nodes = "a = Mul(x, scale) q = Unsqueeze(a, axes) s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v)"
    feeds = make_random_arrays(rng, x=(), k=(1, 6), v=(6, 8))
    check_nodes(any_backend, nodes, feeds, make_scalars(scale=[2]) | {"axes": [0]})


@pytest.mark.parametrize(("magnitude", "scale"), [(1e20, 1e-14), (1e-14, 1e14)])
def test_attention_operands_are_scaled_before_their_product(any_backend, rng, magnitude, scale):
    nodes = "a = Mul(q, scale) b = Mul(k, scale) s = MatMul(a, b) w = Softmax(s) y = MatMul(w, v)"
    feeds = {name: x * np.float32(magnitude) for name, x in make_random_arrays(rng, q=(5, 8), k=(8, 6)).items()}
    check_nodes(any_backend, nodes, feeds | make_random_arrays(rng, v=(6, 8)), make_scalars(scale=scale))


ATTENTION = """kt = Transpose<perm=[0,2,1]>(k) a = Mul(q, scale) s = MatMul(a, kt) t = Add(s, bias) w = Softmax(t)
    g = Where(flag, zero, w) o = MatMul(g, v) y = Transpose<perm=[1,0,2]>(o)"""


def compile_attention(backend, rng, nodes, outputs="y"):
    feeds = make_random_arrays(rng, **dict.fromkeys(["q", "k", "v", "bias", "other"], (2, 8, 8)))
    feeds["flag"] = make_random_array(rng, (2, 8, 1), bool)
    constants = make_scalars(scale=0.3, zero=0, one=1)
    check_nodes(backend, nodes, feeds, constants, outputs)
    return compile_nodes(backend, nodes, feeds, constants, outputs, last_pass=Stage.AFTER_ELEMENTWISE_FUSION)


def test_attention_absorbs_its_views_and_names_its_input_groups(backend, rng):
    graph = compile_attention(backend, rng, ATTENTION)
    assert get_operators(graph) == ["Elementwise", "Attention"]
    flag_node, attention = graph
    assert list(attention.positional_inputs) == graph.inputs[:3]
    assert list(attention.get_group("score_operands")) == [graph.inputs[3]]
    assert list(attention.get_group("row_flags")) == [flag_node.output]
    assert None not in attention.inputs
    chains = [[view_op.op for view_op in chain] for chain in attention.attributes["view_chains"]]
    assert chains == [["glbackend.Elementwise"], ["Transpose"], []]
    assert attention.attributes["output_perm"] == (1, 0, 2)


def test_shared_output_is_transposed_separately(backend, rng):
    assert get_operators(compile_attention(backend, rng, ATTENTION, "y o"))[-2:] == ["Attention", "Transpose"]


def test_query_with_a_variable_factor_is_computed_separately(backend, rng):
    graph = compile_attention(backend, rng, ATTENTION.replace("Mul(q, scale)", "Mul(q, other)"))
    assert find_node(graph, "Attention").inputs[0] is graph.nodes[0].output


@pytest.mark.parametrize(
    ("old", "new", "outputs"),
    [
        ("", "", "y w"),
        ("", "", "y s"),
        ("Where(flag, zero, w)", "Where(flag, one, w)", "y"),
        ("Where(flag, zero, w)", "Mul(w, other)", "y"),
        ("g = Where(flag, zero, w)", "f = Less(t, zero) g = Where(f, zero, w)", "y"),
        ("MatMul(g, v)", "MatMul(g, g)", "y"),
        ("MatMul(g, v)", "MatMul(v, g)", "y"),
        ("Add(s, bias)", "Sum(s, bias, other)", "y"),
    ],
)
def test_attention_near_miss_is_not_fused(backend, rng, old, new, outputs):
    assert "Softmax" in get_operators(compile_attention(backend, rng, ATTENTION.replace(old, new), outputs))
