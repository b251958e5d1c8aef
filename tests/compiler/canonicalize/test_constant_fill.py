"""Replacing a constant fill by a scalar."""

import pytest

from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import check_nodes, compile_nodes, get_operators, make_random_arrays


@pytest.mark.parametrize("shape", ["Shape(x)", "Shape(other)", "Shape<end=1>(x)"])
def test_constant_of_shape_keeps_its_broadcast(backend, rng, shape):
    nodes = f"s = {shape} f = ConstantOfShape<value=float[1] {{2}}>(s) y = Add(x, f)"
    check_nodes(backend, nodes, make_random_arrays(rng, x=(3, 1), other=(2, 3, 4)))


@pytest.mark.parametrize(
    ("shape", "is_replaced"), [("Shape(x)", True), ("Shape(other)", False), ("Shape<end=1>(x)", False)]
)
def test_fill_with_the_shape_of_an_operand_becomes_a_scalar(backend, rng, shape, is_replaced):
    nodes = f"s = {shape} f = ConstantOfShape<value=float[1] {{2}}>(s) y = Add(x, f)"
    feeds = make_random_arrays(rng, x=(3, 1), other=(2, 3, 4))
    graph = compile_nodes(backend, nodes, feeds, last_pass=Stage.CANONICALIZATION)
    assert get_operators(graph) == (["Elementwise"] if is_replaced else ["Shape", "ConstantOfShape", "Elementwise"])
    assert [x.constant.tolist() for x in graph.constants] == ([2] if is_replaced else [])
