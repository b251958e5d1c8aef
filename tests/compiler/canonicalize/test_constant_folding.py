"""Constant folding."""

import numpy as np
import pytest

from glbackend.core.tensor import read_array
from tests.support.graphs import compile_nodes, get_operators, make_random_arrays


def test_chain_of_constant_nodes_becomes_one_constant(backend, rng):
    feeds, constants = make_random_arrays(rng, x=(2, 3)), make_random_arrays(rng, w=(4, 3))
    nodes = "t = Transpose(w) n = Neg(t) y = MatMul(x, n)"
    graph = compile_nodes(backend, nodes, feeds, constants, last_pass="fold_constants")
    assert get_operators(graph) == ["MatMul"]
    (folded,) = graph.constants
    np.testing.assert_array_equal(read_array(folded.constant), -constants["w"].T)


@pytest.mark.parametrize("nodes", ["y = RandomUniform<shape=[2]>()", "y = Shape(x)"])
def test_random_and_shape_nodes_are_not_folded(backend, rng, nodes):
    graph = compile_nodes(backend, nodes, make_random_arrays(rng, x=(2,)), last_pass="fold_constants")
    assert graph.outputs[0].constant is None
