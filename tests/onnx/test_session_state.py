"""No result depends on an object that the caller modifies after the call that received it."""

import gc
import pickle
import weakref

import numpy as np
import onnx
import pytest

from glbackend import GraphOptimizationLevel, InferenceSession, SessionOptions
from tests.support.helpers import parse_model

BRANCH_ON_SHAPE = """g (int64[%s] s, bool c, float[n] x) => (float[a,b] y, int64[2] t) {
    y = Reshape(x, s)
    t = If(c) <then_branch = a () => (int64[2] o) { o = Identity(s) },
               else_branch = b () => (int64[2] p) { p = Neg(s) }> }"""


@pytest.mark.parametrize("length", ["2", "k"])
def test_plan_does_not_reference_a_feed(backend, length):
    session = InferenceSession(parse_model(BRANCH_ON_SHAPE % length), backend=backend)
    feeds = {"s": np.array([2, 3]), "c": np.array(True), "x": np.ones(6, "f4")}
    session.run(None, feeds)
    feeds["s"][:] = 6, 1
    assert session.run(None, feeds | {"s": np.array([2, 3])})[1].tolist() == [2, 3]
    assert session.run(None, feeds)[1].tolist() == [6, 1]
    references = [weakref.ref(array) for array in feeds.values()]
    del feeds
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_plan_does_not_reference_a_view_of_a_large_feed(backend):
    text = """g (int64[n] sizes, float[m] x) => (float[a] y, int64[1,n] row) <int64[1] zero = {0}> {
        row = Unsqueeze(sizes, zero) y = Split(x, sizes) }"""
    model = parse_model(text)
    model.graph.node[1].output.extend(f"part_{index}" for index in range(1099))
    session = InferenceSession(model, backend=backend)
    sizes, x = np.ones(1100, np.int64), np.ones(1100, "f4")
    session.run(None, {"sizes": sizes, "x": x})
    sizes[:] = 7
    np.testing.assert_array_equal(session.run(None, {"sizes": np.ones_like(sizes), "x": x})[1], np.ones((1, 1100)))


def build_affine_model(weights):
    model = parse_model("""g (float[1,40] x, float[40] b, bool c) => (float[1,40] y) {
        p = MatMul(x, w)
        y = If(c) <then_branch = a () => (float[1,40] o) { o = Add(p, b) },
                   else_branch = e () => (float[1,40] q) { q = Sub(p, b) }> }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(40, "f4"), "b"))
    return model


@pytest.mark.parametrize("change", ["overwrite", "delete"])
@pytest.mark.parametrize("source", ["file", "external_data", "proto"])
def test_overridden_initializer_uses_the_loaded_weights(backend, rng, tmp_path, source, change):
    weights, x, bias = (rng.integers(-9, 9, shape).astype("f4") for shape in [(40, 40), (1, 40), (40,)])
    model, path = build_affine_model(weights), tmp_path / "model.onnx"
    options = {"save_as_external_data": source == "external_data", "location": "weights.bin"}
    onnx.save(build_affine_model(weights), path, **options)
    session = InferenceSession(model if source == "proto" else path, backend=backend)
    model.Clear()
    for file in list(tmp_path.iterdir()):
        file.unlink()
    if change == "overwrite":
        model.CopyFrom(build_affine_model(-weights))
        onnx.save(build_affine_model(-weights), path, **options)
    for condition, sign in ((True, 1), (False, -1)):
        feeds = {"x": x, "c": np.array(condition)}
        np.testing.assert_array_equal(session.run(None, feeds | {"b": bias})[0], x @ weights + sign * bias)
        np.testing.assert_array_equal(session.run(None, feeds)[0], x @ weights + sign)


def test_overridden_initializers_in_any_combination(backend):
    text = """g (float[2] x, float[2] a, int64[2] s, int64 n) => (float[h,w] y)
        <float[2] a = {2, 3}, int64[2] s = {1, 2}, int64 n = {1}> {
        p = Loop(n, , x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] r) {
            d = Identity(c) r = Mul(v, a) }>
        y = Reshape(p, s) }"""
    session = InferenceSession(parse_model(text), backend=backend)
    defaults = {"x": np.float32([1, 2]), "a": np.float32([2, 3]), "s": np.array([1, 2]), "n": np.array(1)}
    overrides = {"a": np.float32([5, 7]), "s": np.array([2, 1]), "n": np.array(2)}
    for names in ["a", "s", "n", "asn", "", "a"]:
        feeds = {"x": defaults["x"]} | {name: overrides[name] for name in names}
        x, a, s, n = (defaults | feeds).values()
        np.testing.assert_array_equal(session.run(None, feeds)[0], (x * a**n).reshape(s))


def test_getters_return_copies(backend):
    model = parse_model("g (float[2] x, float[2] b) => (float[2] y) <float[2] b = {1, 2}> { y = Add(x, b) }")
    onnx.helper.set_model_props(model, {"key": "value"})
    session = InferenceSession(model, backend=backend)
    for getter in (session.get_inputs, session.get_outputs, session.get_overridable_initializers):
        getter()[0].shape[0] = 5
        getter().clear()
        assert getter()[0].shape == [2]
    session.get_modelmeta().custom_metadata_map.clear()
    assert session.get_modelmeta().custom_metadata_map == {"key": "value"}
    assert session.run(None, dict.fromkeys("xb", np.float32([1, 2])))[0].tolist() == [2, 4]


def test_pickle_ignores_later_changes_to_the_options(backend, tmp_path):
    onnx.save(parse_model("g (float[2] x) => (float[2] y) { y = Neg(x) }"), tmp_path / "model.onnx")
    options = SessionOptions()
    session = InferenceSession(tmp_path / "model.onnx", options, backend=backend)
    options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    restored = pickle.loads(pickle.dumps(session)).get_session_options()
    assert restored.graph_optimization_level == GraphOptimizationLevel.ORT_ENABLE_ALL


def test_garbage_collector_is_not_reconfigured(backend, monkeypatch):
    calls = []
    for name in ("disable", "enable", "freeze", "set_threshold"):
        monkeypatch.setattr(gc, name, lambda *_, name=name: calls.append(name))
    session = InferenceSession(parse_model("g (float[n] x) => (float[n] y) { y = Neg(x) }"), backend=backend)
    assert session.run(None, {"x": np.float32([1])})[0] == -1
    assert calls == []
