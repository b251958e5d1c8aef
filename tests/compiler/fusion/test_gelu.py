"""Recognition of decomposed GELU."""

import numpy as np
import pytest

from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import (
    check_nodes,
    compile_nodes,
    find_node,
    make_random_arrays,
    make_scalars,
    run_nodes,
)

GELU = "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(c, half) y = Mul(d, x)"
GELU_TANH = """a = Pow(x, three) b = Mul(a, cubic) c = Add(x, b) d = Mul(c, slope) e = Tanh(d) f = Add(e, one)
    g = Mul(f, half) y = Mul(g, x)"""
GELU_VALUES = {"root": 2**0.5, "one": 1, "half": 0.5, "three": 3, "cubic": 0.044715, "slope": (2 / np.pi) ** 0.5}


@pytest.mark.parametrize("nodes", [GELU, GELU_TANH], ids=["erf", "tanh"])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_gelu_with_an_offset_one_ulp_off(backend, dtype, nodes):
    epsilon, x = np.finfo(dtype).eps, np.array([-32], dtype)
    (y,) = run_nodes(backend, nodes, {"x": x}, make_scalars(dtype, **GELU_VALUES | {"one": 1 + epsilon}))
    np.testing.assert_allclose(y, x * epsilon / 2, rtol=1e-3)


def test_float16_exponent_does_not_loosen_the_gelu_match(backend, rng):
    constants = make_scalars(**GELU_VALUES | {"slope": 0.799}) | make_scalars("f2", three=3)
    check_nodes(backend, GELU_TANH, make_random_arrays(rng, x=(64,)), constants, tolerance=1e-6)


def test_float16_constants_do_not_loosen_the_gelu_match(backend, rng):
    nodes = "root = CastLike(r, x) one = CastLike(o, x) half = CastLike(h, x)" + GELU
    constants = make_scalars("f2", r=1.416, o=1, h=0.5)
    check_nodes(backend, nodes, make_random_arrays(rng, x=(64,)), constants, tolerance=1e-6)


def find_gelu(backend, nodes, feeds, constants):
    """Return the variant of GELU in the graph's only node, or None."""
    (node,) = compile_nodes(backend, nodes, feeds, constants, last_pass=Stage.AFTER_ELEMENTWISE_FUSION)
    return next((term.op for term in node.attributes["expression"].terms if "gelu" in term.op), None)


TANH = """d = Mul(c, cubic) e = Add(s, d) f = Mul(slope, e) g = Tanh(f) h = Add(g, one) i = Mul(s, half)
    y = Mul(i, h)"""


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("a = Div(s, root) b = Erf(a) c = Add(b, one) d = Mul(s, c) y = Mul(d, half)", "gelu"),
        ("a = Mul(s, half) b = Mul(inverse, s) c = Erf(b) d = Add(one, c) y = Mul(a, d)", "gelu"),
        ("a = Div(s, root) b = Erf(a) c = Add(b, one) d = Div(c, two) e = Mul(d, s) y = Mul(e, z)", "gelu"),
        (f"c = Pow(s, three) {TANH}", "gelu_tanh"),
        (f"b = Mul(s, s) c = Mul(b, s) {TANH}", "gelu_tanh"),
        ("a = Div(s, near) b = Erf(a) c = Add(b, one) d = Mul(s, c) y = Mul(d, half)", None),
        ("a = Div(s, root) b = Erf(a) c = Add(b, one) d = Mul(z, c) y = Mul(d, half)", None),
        (f"c = Pow(s, two) {TANH}", None),
    ],
)
def test_gelu_is_recognized_and_near_misses_are_not(backend, rng, nodes, expected):
    nodes, feeds = "s = Add(x, z) " + nodes, make_random_arrays(rng, x=(5, 40), z=(5, 40))
    constants = make_scalars(**GELU_VALUES, inverse=0.5**0.5, near=1.41, two=2)
    check_nodes(backend, nodes, feeds, constants)
    assert find_gelu(backend, nodes, feeds, constants) == expected


@pytest.mark.parametrize(("dtype", "expected"), [("f2", "gelu"), ("f4", "gelu"), ("f8", None)])
def test_float32_constants_through_cast_like_match_to_the_input_precision(backend, dtype, expected):
    nodes = "root = CastLike(r, x) one = CastLike(o, x) half = CastLike(h, x)" + GELU
    assert find_gelu(backend, nodes, {"x": np.ones(4, dtype)}, make_scalars(r=2**0.5, o=1, h=0.5)) == expected


def test_recognized_gelu_remains_a_node_output(backend):
    feeds, constants = {"x": np.ones(4, "f2")}, make_scalars("f2", **GELU_VALUES)
    graph = compile_nodes(backend, GELU + "z = Neg(y)", feeds, constants, "z")
    (gelu,) = (term for term in find_node(graph, "Elementwise").attributes["expression"].terms if term.op == "gelu")
    assert gelu.is_node_output
