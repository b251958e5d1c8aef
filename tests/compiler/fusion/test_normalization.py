"""Fusion of decomposed layer and RMS normalisation."""

import numpy as np
import pytest

from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import check_nodes, compile_nodes, get_operators, make_random_arrays, make_scalars
from tests.support.helpers import make_random_array

NORM = """mean = ReduceMean(x, axes) d = Sub(x, mean) s = Pow(d, two) v = ReduceMean(s, axes) t = Add(v, epsilon)
    r = Sqrt(t) n = Div(d, r) m = Mul(n, gain) y = Add(m, shift)"""


@pytest.mark.parametrize("variant", ["", "d", "v", "n", "m", "axes", "two", "epsilon", "gain", "shift"])
def test_norm_with_a_shared_intermediate_or_a_fed_constant(backend, rng, variant):
    feeds = make_random_arrays(rng, x=(3, 8))
    constants = make_random_arrays(rng, gain=(8,), shift=(8,)) | make_scalars(two=2, epsilon=0.1) | {"axes": [-1]}
    if variant in constants:
        feeds[variant] = np.asarray(constants.pop(variant))
    check_nodes(backend, NORM, feeds, constants, "y" if variant in feeds else f"y {variant}")


DIVISIONS = {
    "div": "n = Div(d, root)",
    "reciprocal": "inverse = Reciprocal(root) n = Mul(inverse, d)",
    "one_over": "inverse = Div(one, root) n = Mul(d, inverse)",
}


def make_decomposed_norm(axis=-1, mean_axis=None, square="Pow(d, two)", division="div"):
    """Return the nodes in opset 13, where the axes are an attribute."""
    return f"""mean = ReduceMean<axes=[{mean_axis or axis}]>(x) d = Sub(x, mean) squares = {square}
        variance = ReduceMean<axes=[{axis}]>(squares) total = Add(epsilon, variance) root = Sqrt(total)
        {DIVISIONS[division]} scaled = Mul(scale, n) y = Add(scaled, bias)"""


def get_fused_operators(backend, rng, nodes, operand_shape=(8,), outputs="y"):
    """Compare the results with ONNX Runtime's, and return the operators after the fusion."""
    feeds = {"x": make_random_array(rng, (2, 5, 8)) + 3}
    constants = make_scalars(one=1, two=2, three=3, epsilon=0.01)
    constants |= make_random_arrays(rng, scale=operand_shape, bias=operand_shape)
    check_nodes(backend, nodes, feeds, constants, outputs, opset=13)
    graph = compile_nodes(backend, nodes, feeds, constants, outputs, last_pass=Stage.BEFORE_DECOMPOSITION, opset=13)
    return get_operators(graph)


@pytest.mark.parametrize(
    ("form", "operand_shape", "outputs", "expected"),
    [
        ({}, (8,), "y", ["Standardize"]),
        ({"square": "Mul(d, d)", "division": "reciprocal"}, (8,), "y", ["Standardize"]),
        ({"axis": 1, "division": "one_over"}, (5, 1), "y", ["Standardize"]),
        ({}, (3, 1, 1, 8), "y", ["Standardize"]),
        ({}, (8,), "y n", ["Standardize", "Mul", "Add"]),
        ({}, (8,), "y mean", ["ReduceMean", "Standardize"]),
        ({"mean_axis": 1}, (8,), "y", ["ReduceMean", "Sub", "Standardize"]),
    ],
)
def test_decomposed_norm_becomes_one_node(backend, rng, form, operand_shape, outputs, expected):
    assert get_fused_operators(backend, rng, make_decomposed_norm(**form), operand_shape, outputs) == expected


@pytest.mark.parametrize("square", ["Pow(x, two)", "Mul(d, x)", "Pow(three, d)"])
def test_norm_near_miss_is_not_fused(backend, rng, square):
    assert "Standardize" not in get_fused_operators(backend, rng, make_decomposed_norm(square=square), (2, 5, 8))
