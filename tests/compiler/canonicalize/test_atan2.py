"""Recognition of PyTorch's decomposition of atan2."""

import itertools

import numpy as np
import pytest

from glbackend import InferenceSession
from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import (
    check_nodes,
    compile_nodes,
    get_operators,
    make_scalars,
    parse_nodes,
    run_nodes,
)
from tests.support.helpers import assert_matches, run_onnxruntime

ATAN2 = """q = Div(v, x) t = Atan(q) g = Greater(v, zero) p = Add(t, pi) m = Sub(t, pi) w = Where(g, p, m)
    l = Less(x, zero) y = Where(l, w, t)"""
ATAN2_CONSTANTS = make_scalars(zero=0, pi=np.pi)
ATAN2_FORMS = {
    "initializers": (ATAN2, ATAN2_CONSTANTS),
    "cast": ("zero = Cast<to=1>(z) pi = Cast<to=1>(c) " + ATAN2, {"z": 0, "c": np.pi}),
    "cast_like": ("zero = CastLike(z, v) pi = CastLike(c, v) " + ATAN2, make_scalars(z=0, c=np.pi)),
    "identity": ("zero = Constant<value_float=0.0>() pi = Identity(c) " + ATAN2, make_scalars(c=np.pi)),
    "nan_to_zero": (ATAN2.replace("y =", "a =") + "n = IsNaN(a) y = Where(n, zero, a)", ATAN2_CONSTANTS),
    "swapped": (
        ATAN2.replace("Add(t, pi)", "Add(pi, t)").replace("Less(x, zero)", "Greater(zero, x)"),
        ATAN2_CONSTANTS,
    ),
}


def make_atan2_feeds(dtype=np.float32, values=(0.0, 1e-4, 0.7, 3, 6e4, np.inf)):
    signed = [*values, *(-value for value in values)]
    v, x = np.array(list(itertools.product(signed, repeat=2)), dtype).T
    return {"v": v.copy(), "x": x.copy()}


def assert_is_atan2(angle, feeds, tolerance=5e-7):
    expected = np.arctan2(feeds["v"].astype(np.float64), feeds["x"]).astype(feeds["v"].dtype)
    np.testing.assert_allclose(angle, expected, rtol=tolerance, strict=True)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(angle[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("form", ATAN2_FORMS)
def test_exported_atan2_matches_numpy(backend, form):
    (nodes, constants), feeds = ATAN2_FORMS[form], make_atan2_feeds()
    assert_is_atan2(*run_nodes(backend, nodes, feeds, constants), feeds)


@pytest.mark.parametrize(
    ("dtype", "pi", "tolerance"),
    [("f2", np.pi, 1e-3), ("f4", np.pi, 5e-7), ("f8", np.pi, 2e-15), ("f8", np.float32(np.pi), 2e-15)],
)
def test_exported_atan2_in_each_dtype(backend, dtype, pi, tolerance):
    feeds = make_atan2_feeds(dtype, (0.0, 0.7, 3, 1000, np.inf, np.nan))
    assert_is_atan2(*run_nodes(backend, ATAN2, feeds, make_scalars(dtype, zero=0, pi=pi)), feeds, tolerance)


def test_exported_atan2_of_extreme_magnitudes(backend):
    feeds = make_atan2_feeds(values=(1e38, 3e38))
    assert_is_atan2(*run_nodes(backend, ATAN2, feeds, ATAN2_CONSTANTS), feeds)


def test_exported_atan2_broadcasts_with_its_constants(backend):
    feeds = make_atan2_feeds()
    (y,) = run_nodes(backend, ATAN2, feeds, make_scalars(zero=[0], pi=[[np.pi]]))
    assert_is_atan2(y, {name: array[None] for name, array in feeds.items()})


def test_atan2_intermediates_keep_their_values(backend):
    feeds = make_atan2_feeds(values=(0.0, 0.7, 3))
    model = parse_nodes(ATAN2 + "r = Neg(q)", feeds, ATAN2_CONSTANTS, "y q t p m w r")
    angle, *intermediates = InferenceSession(model, backend=backend).run(None, feeds)
    assert_is_atan2(angle, feeds)
    assert_matches(intermediates, run_onnxruntime(model, feeds)[1:])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Add(t, pi)", "Add(t, near_pi)"),
        ("Sub(t, pi)", "Sub(t, near_pi)"),
        ("Sub(t, pi)", "Sub(pi, t)"),
        ("Add(t, pi)", "Add(q, pi)"),
        ("Add(t, pi)", "Add(t, fed)"),
        ("Greater(v, zero)", "Greater(v, tiny)"),
        ("Greater(v, zero)", "Greater(x, zero)"),
        ("Less(x, zero)", "Less(x, tiny)"),
        ("Less(x, zero)", "Less(zero, x)"),
        ("Less(x, zero)", "Less(x, fed)"),
        ("Where(g, p, m)", "Where(g, m, p)"),
        ("Div(v, x)", "Div(x, v)"),
    ],
)
def test_atan2_near_miss_runs_as_written(backend, old, new):
    feeds = make_atan2_feeds(values=(0.0, 0.7, 3)) | make_scalars(fed=1)
    check_nodes(backend, ATAN2.replace(old, new), feeds, ATAN2_CONSTANTS | make_scalars(near_pi=3.1415, tiny=1e-30))


@pytest.mark.parametrize("form", [form for form in ATAN2_FORMS if form != "nan_to_zero"])
def test_atan2_becomes_one_node(backend, form):
    nodes, constants = ATAN2_FORMS[form]
    graph = compile_nodes(backend, nodes, make_atan2_feeds(), constants, last_pass=Stage.BEFORE_DECOMPOSITION)
    assert get_operators(graph) == ["Elementwise"]
    assert list(graph.first_node.inputs) == graph.inputs


def test_atan2_with_an_inexact_pi_is_not_recognized(backend):
    constants = make_scalars(zero=0, pi=3.1415)
    graph = compile_nodes(backend, ATAN2, make_atan2_feeds(), constants, last_pass=Stage.BEFORE_DECOMPOSITION)
    assert get_operators(graph).count("Where") == 2
