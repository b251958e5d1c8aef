"""Building small ONNX models and comparing results."""

from unittest import mock

import numpy as np
import pytest
from onnx import helper, numpy_helper, parser

from glbackend import InferenceSession

ONNXRUNTIME_SKIP_REASON = "onnxruntime is not installed"


def make_random_array(rng, shape, dtype=np.float32):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))


def compute_relative_error(actual, expected):
    assert actual.shape == expected.shape
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-300)


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


def pack_reference(array, width, axis):
    """The NumPy reference for packing `axis` into zero-padded groups of `width` elements."""
    if width == 1:
        return array
    padding = [(0, -size % width if index == axis else 0) for index, size in enumerate(array.shape)]
    padded = np.pad(array, padding)
    grouped = padded.reshape(*array.shape[:axis], padded.shape[axis] // width, width, *array.shape[axis + 1 :])
    return np.moveaxis(grouped, axis + 1, -1)


def make_node(op, inputs, outputs="y", **attributes):
    """Make a node. `inputs` and `outputs` are space-separated names, in which `_` is an omitted optional one."""
    inputs, outputs = (["" if name == "_" else name for name in names.split()] for names in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, **attributes)


def parse_model(text, opset=21):
    """Parse a graph in ONNX's textual syntax, which may use com.microsoft's operators."""
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>{text}')


def make_model(nodes, feeds, constants=None, outputs=("y",), opset=21):
    """The inputs take their types and ranks from `feeds`, and accept any sizes."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim)
        for name, array in feeds.items()
    ]
    initializers = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(
        nodes, "test", inputs, list(map(helper.make_empty_tensor_value_info, outputs)), initializers
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def import_onnxruntime():
    """Return the module, or skip the calling test. Call it inside a test or a fixture, never at module level."""
    return pytest.importorskip("onnxruntime", reason=ONNXRUNTIME_SKIP_REASON, exc_type=ModuleNotFoundError)


def run_onnxruntime(model, feeds):
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_matches(actual, expected, tolerance=1e-5):
    """Compare lists of arrays: floats by relative L2 error, all other dtypes exactly."""
    assert len(actual) == len(expected)
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert (actual_array.shape, actual_array.dtype) == (expected_array.shape, expected_array.dtype)
        if expected_array.dtype.kind == "f":
            finite = np.isfinite(expected_array)
            np.testing.assert_array_equal(actual_array[~finite], expected_array[~finite])
            assert compute_relative_error(actual_array[finite], expected_array[finite]) <= tolerance
        else:
            np.testing.assert_array_equal(actual_array, expected_array)


def check_against_onnxruntime(backend, nodes, feeds, constants=None, outputs=("y",), opset=21, tolerance=1e-5):
    """Run `nodes` on `backend` and on ONNX Runtime, compare the outputs, and return the glbackend session."""
    model = make_model(nodes, feeds, constants, outputs, opset)
    session = InferenceSession(model, backend=backend)
    assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds), tolerance)
    return session


def list_dispatched_shaders(session, feeds):
    """Return the shader name of each dispatch in a run."""
    session.run(None, feeds)
    with session.backend.profile() as timings:
        session.run(None, feeds)
    return [dispatch.kernel.program.name for dispatch, _ in timings]


def count_dispatches(session, feeds):
    return len(list_dispatched_shaders(session, feeds))


def force_tuning_choice(backend, family, select):
    """Return a context manager in which `select(candidates)` makes the tuning choices of `family`."""

    def choose(requested_family, key, candidates):
        return (select(candidates) if requested_family == family else candidates[0]), ""

    return mock.patch.multiple(backend.tuning, choose=choose, has_entries=lambda _: True)
