import gc

import numpy as np
import onnx
import pytest
from onnx import helper

import glbackend
from glbackend import GLBackend, InferenceSession, InvalidArgumentError, UnsupportedError
from glbackend.compiler import node_lowering
from glbackend.onnx import backend as onnx_backend
from glbackend.onnx.options import get_available_providers
from tests.support.helpers import count_dispatches, import_onnxruntime, make_model, make_node

X = np.arange(6, dtype=np.float32).reshape(2, 3)
BIAS = np.array([1, -9, 3], np.float32)


def make_biased_relu():
    return make_model([make_node("Add", "x bias", "sum"), make_node("Relu", "sum")], {"x": X}, {"bias": BIAS})


@pytest.mark.parametrize("runtime_name", ["glbackend", "onnxruntime"])
@pytest.mark.parametrize(("level", "dispatches"), [("ORT_DISABLE_ALL", 2), ("ORT_ENABLE_ALL", 1)])
def test_options_of_either_runtime_select_the_passes(backend, runtime_name, level, dispatches):
    runtime = import_onnxruntime() if runtime_name == "onnxruntime" else glbackend
    options = runtime.SessionOptions()
    options.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, level)
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = InferenceSession(make_biased_relu(), options, ["CPUExecutionProvider"], [{}], backend=backend)
    np.testing.assert_array_equal(session.run(["y"], {"x": X})[0], np.maximum(X + BIAS, 0))
    assert count_dispatches(session, {"x": X}) == dispatches
    assert session.get_session_options() is options
    assert session.get_providers() == get_available_providers() == list(session.get_provider_options())


def test_metadata_matches_onnxruntime(backend):
    model = make_biased_relu()
    model.producer_name, model.domain, model.doc_string, model.model_version = "maker", "org.test", "about", 7
    model.graph.doc_string = "the graph"
    helper.set_model_props(model, {"character": "a\nb"})
    actual = InferenceSession(model, backend=backend).get_modelmeta()
    expected = import_onnxruntime().InferenceSession(model.SerializeToString()).get_modelmeta()
    assert vars(actual) == {name: getattr(expected, name) for name in vars(actual)}


@pytest.mark.parametrize("from_file", [False, True])
def test_initializer_that_is_an_input_may_be_fed(backend, tmp_path, from_file):
    model = make_biased_relu()
    model.graph.input.insert(0, helper.make_tensor_value_info("bias", onnx.TensorProto.FLOAT, [3]))
    onnx.save(model, tmp_path / "model.onnx")
    session = InferenceSession(tmp_path / "model.onnx" if from_file else model.SerializeToString(), backend=backend)
    assert [x.name for x in session.get_inputs()] == ["x"]
    assert [x.name for x in session.get_overridable_initializers()] == ["bias"]
    for feeds in ({}, {"bias": -BIAS}, {"bias": 2 * BIAS}, {}):
        (y,) = session.run(None, {"x": X, **feeds})
        np.testing.assert_array_equal(y, np.maximum(X + feeds.get("bias", BIAS), 0))
    with pytest.raises(InvalidArgumentError, match=r"'bias' expects float32\[3\]"):
        session.run(None, {"x": X, "bias": BIAS[:2]})


def test_other_initializers_may_not_be_fed(backend):
    with pytest.raises(InvalidArgumentError, match="no input 'bias'"):
        InferenceSession(make_biased_relu(), backend=backend).run(None, {"x": X, "bias": BIAS})


@pytest.mark.parametrize("inputs", [X, [X], {"x": X}], ids=["array", "list", "dict"])
def test_standard_backend_runs_a_model(backend, inputs):
    outputs = onnx_backend.run_model(make_biased_relu(), inputs, backend=backend)
    assert outputs[0] is outputs["y"]
    np.testing.assert_array_equal(outputs[0], np.maximum(X + BIAS, 0))


def test_standard_backend_runs_a_node(backend):
    (y,) = onnx_backend.run_node(make_node("Clip", "x _ top"), [X, np.float32(2)], backend=backend)
    np.testing.assert_array_equal(y, np.minimum(X, 2))
    (y,) = onnx_backend.run_node(make_node("Clip", "x", min=3.0), [X], opset_version=9, backend=backend)
    np.testing.assert_array_equal(y, np.maximum(X, 3))
    with pytest.raises(InvalidArgumentError, match="expected 2 input"):
        onnx_backend.run_node(make_node("Add", "a b"), [X], backend=backend)


def test_standard_backend_reports_support():
    assert onnx_backend.supports_device("CPU")
    assert onnx_backend.is_compatible(make_biased_relu())
    assert not onnx_backend.is_compatible(make_model([make_node("Unheard", "x")], {"x": X}))
    with pytest.raises(UnsupportedError, match="CUDA"):
        onnx_backend.prepare(make_biased_relu(), "CUDA")


def test_small_feed_may_be_modified_between_runs(backend):
    nodes = [make_node("Reshape", "sizes flat", "shape"), make_node("Reshape", "x shape")]
    feeds = {"x": np.arange(6, dtype=np.float32), "sizes": np.int64([[2, 3]])}
    model = make_model(nodes, feeds, {"flat": np.int64([-1])})
    model.graph.input[1].CopyFrom(helper.make_tensor_value_info("sizes", onnx.TensorProto.INT64, [1, 2]))
    session = InferenceSession(model, backend=backend)
    for sizes in ([2, 3], [3, 2], [2, 3]):
        feeds["sizes"][0] = sizes
        assert session.run(None, feeds)[0].shape == tuple(sizes)
    feeds["sizes"][0] = [6, 1]
    assert session.run(None, feeds | {"sizes": np.int64([[2, 3]])})[0].shape == (2, 3)


def test_new_shapes_compile_nothing_and_memory_stays_bounded(monkeypatch):
    monkeypatch.setattr(node_lowering, "_CACHE_CAPACITY", 128)
    nodes = [
        make_node("Shape", "x", "shape"),
        make_node("ConstantOfShape", "shape", "zeros"),  # each plan keeps its own
        make_node("Concat", "x zeros", "both", axis=0),
        make_node("Relu", "both"),
    ]
    with GLBackend(checked=False) as backend:
        session = InferenceSession(make_model(nodes, {"x": X}), backend=backend)

        def measure_usage_after(lengths):
            for length in lengths:
                assert session.run(None, {"x": np.ones((length, 4), np.float32)})[0].sum() == 4 * length
            gc.collect()
            backend.finish()
            with backend.context:
                backend.pool.trim()
            return len(backend.programs), backend.pool.allocated_bytes, len(gc.get_objects())

        programs, device_bytes, objects = measure_usage_after(range(2000, 1900, -1))
        later = measure_usage_after(range(1900, 1500, -1))
    assert later[0] == programs
    assert later[1] <= device_bytes
    assert later[2] <= objects + 100
