"""Edge cases for which users of other GPU runtimes report incorrect results."""

import dataclasses
import itertools

import numpy as np
import pytest

from glbackend import GLBackend, InferenceSession, InvalidArgumentError, UnsupportedError
from tests.fuzz.differential import MINIMUM_LIMITS
from tests.support.helpers import (
    assert_matches,
    assert_same_bits,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)


def assert_matches_onnxruntime(backend, nodes, feeds, constants=None, outputs=("y",), tolerance=1e-5):
    model = make_model(nodes, feeds, constants, outputs)
    assert_matches(InferenceSession(model, backend=backend).run(None, feeds), run_onnxruntime(model, feeds), tolerance)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
def test_same_padding_with_strides_matches_onnxruntime(backend, rng, op, auto_pad):
    weights = {"w": make_random_array(rng, (2, 2, 4, 3))} if "Conv" in op else {}
    layer = make_node(op, " ".join(["x", *weights]), kernel_shape=[4, 3], strides=[3, 2], auto_pad=auto_pad)
    for size in range(1, 8):
        assert_matches_onnxruntime(backend, [layer], {"x": make_random_array(rng, (1, 2, size, size + 1))}, weights)


@pytest.mark.parametrize(("op", "attributes"), [("MaxPool", {}), ("AveragePool", {"count_include_pad": 1})])
def test_ceil_mode_starts_no_window_in_the_padding(backend, rng, op, attributes):
    for size, stride, before, after in itertools.product(range(3, 7), (2, 3), (0, 1), (0, 2)):
        layer = make_node(op, "x", kernel_shape=[3], strides=[stride], pads=[before, after], ceil_mode=1, **attributes)
        assert_matches_onnxruntime(backend, [layer], {"x": make_random_array(rng, (1, 2, size))})


def test_slice_with_negative_steps_matches_numpy(backend):
    x = np.arange(5, dtype=np.float32)
    feeds = {"x": x, **dict.fromkeys(["start", "end", "step"], np.array([0]))}
    session = InferenceSession(make_model([make_node("Slice", "x start end _ step")], feeds), backend=backend)
    for start, end, step in itertools.product((-5, -1, 2, 9), (-(2**63), -6, -1, 0, 7), (-1, -2, -(2**63))):
        feeds |= {"start": np.array([start]), "end": np.array([end]), "step": np.array([step])}
        assert_same_bits(session.run(None, feeds)[0], x[start:end:step])


@pytest.mark.parametrize(
    ("layer", "constants"),
    [
        (make_node("ReduceMean", "x"), {}),
        (make_node("ReduceL2", "x"), {}),
        (make_node("GlobalAveragePool", "x"), {}),
        (make_node("AveragePool", "x", kernel_shape=[1000]), {}),
        (make_node("MatMul", "x w"), {"w": np.repeat([[1], [-1]], 1000, 0)}),
        (make_node("Gemm", "rows w", alpha=1e-3), {"w": np.ones((2000, 1))}),
        (make_node("Conv", "x w"), {"w": np.repeat([1, -1], 1000).reshape(1, 1, -1)}),
        (make_node("LayerNormalization", "x w"), {"w": np.ones(2000)}),
        (make_node("InstanceNormalization", "x w w"), {"w": np.ones(1)}),
        (make_node("LpNormalization", "x"), {}),
        (make_node("Mean", "large large large"), {"large": np.full(3, 60000)}),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_float16_intermediate_sums_do_not_overflow(any_backend, rng, layer, constants):
    x = rng.uniform(100, 900, (1, 1, 2000)).astype(np.float16)

    def build_model(dtype):
        weights = {name: value.astype(dtype) for name, value in constants.items()}
        return make_model([make_node("Flatten", "x", "rows"), layer], {"x": x.astype(dtype)}, weights)

    (expected,) = run_onnxruntime(build_model(np.float32), {"x": x.astype(np.float32)})
    actual = InferenceSession(build_model(np.float16), backend=any_backend).run(None, {"x": x})
    assert_matches(actual, [expected.astype(np.float16)], 2e-3)


@pytest.mark.parametrize("size", [4, 2000])  # constants on the host, and on the device
def test_runs_do_not_modify_constants(backend, rng, size):
    constant = make_random_array(rng, (2, size))
    nodes = [
        make_node("ScatterND", "c row x", "a", reduction="add"),
        make_node("Flatten", "c", "b"),
        make_node("Add", "a c"),
    ]
    feeds = {"x": make_random_array(rng, (1, size))}
    model = make_model(nodes, feeds, {"c": constant, "row": [[1]]}, ["y", "a", "b", "c"])
    session, expected = InferenceSession(model, backend=backend), run_onnxruntime(model, feeds)
    for _ in range(2):
        for array in session.run(None, feeds):
            array.fill(7)
        for tensor in session.run(None, feeds, as_tensors=True):
            tensor.write(np.zeros(tensor.shape, np.float32))
    assert_matches(session.run(None, feeds), expected)


_LARGE_TENSOR_CASES = {
    "expression": (
        [make_node("Add", "x column", "a"), make_node("Relu", "a")],
        {"column": np.ones((4099, 1), np.float32)},
    ),
    "transpose": ([make_node("Transpose", "x", perm=[0, 3, 1, 2])], {}),
    "slice, concat": ([make_node("Slice", "x one end axis", "a"), make_node("Concat", "a x", axis=1)], {}),
    "gather, pad": ([make_node("Gather", "x order", "a", axis=1), make_node("Pad", "a pads")], {"order": [2, 0, 1]}),
    "scatter": ([make_node("ScatterElements", "x indices value", axis=2)], {}),
    "softmax, sum": ([make_node("Softmax", "x", "a"), make_node("ReduceSum", "a axis")], {}),
    "scan": ([make_node("CumSum", "x last")], {}),
    "matmul": ([make_node("MatMul", "x w")], {"w": np.ones((2731, 2), np.float32)}),
    "convolution": ([make_node("Conv", "x w")], {"w": np.ones((3, 3, 1, 1), np.float32)}),
    "pool": ([make_node("MaxPool", "x", kernel_shape=[1, 2])], {}),
    "resize": ([make_node("Resize", "x _ scales")], {"scales": np.array([1, 1, 1, 1.01], np.float32)}),
}
_SHARED_CONSTANTS = {
    "one": [1], "end": [2], "axis": [1], "last": np.int64(-1), "pads": [0] * 7 + [1],
    "indices": [[[[-1]]]], "value": np.ones((1, 1, 1, 1), np.float32),
}  # fmt: skip


@pytest.fixture(scope="module")
def large_array():
    """Over the 128 MiB that llvmpipe binds as a buffer, and over 65,535 workgroups of 256 elements."""
    return np.random.default_rng(0).random((1, 3, 4099, 2731), np.float32)


@pytest.mark.parametrize("name", _LARGE_TENSOR_CASES)
def test_tensor_over_128_mib_matches_onnxruntime(backend, large_array, name):
    nodes, constants = _LARGE_TENSOR_CASES[name]
    model = make_model(nodes, {"x": large_array}, _SHARED_CONSTANTS | constants)
    (actual,), (expected,) = (
        InferenceSession(model, backend=backend).run(None, {"x": large_array}),
        run_onnxruntime(model, {"x": large_array}),
    )
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1e-5 * expected.max()


@pytest.fixture(scope="module", params=[True, False], ids=["software", "gpu"])
def minimal_backend(request, backend):
    with GLBackend(dataclasses.replace(backend.device, software=request.param, **MINIMUM_LIMITS)) as minimal:
        yield minimal


def test_minimal_device_runs_a_network(minimal_backend, rng):
    nodes = [
        make_node("Conv", "x filters bias", "a", pads=[1] * 4),
        make_node("Relu", "a", "b"),
        make_node("MaxPool", "b", "c", kernel_shape=[2, 2]),
        make_node("Concat", "c " * 9, "d", axis=2),
        make_node("Shape", "d", "sizes", end=2),
        make_node("Concat", "sizes rest", "s", axis=0),
        make_node("Reshape", "d s", "e"),
        make_node("Gather", "e order", "f", axis=1),
        make_node("Transpose", "f", "t", perm=[0, 2, 1]),
        make_node("MatMul", "t f", "g"),
        make_node("Softmax", "g", "h"),
        make_node("MatMul", "h t", "i"),
        make_node("LayerNormalization", "i scale"),
    ]
    constants = {
        "filters": make_random_array(rng, (5, 3, 3, 3)) / 9,
        "bias": make_random_array(rng, 5),
        "scale": make_random_array(rng, 4),
        "rest": [-1],
        "order": [4, 0, 2, 1],
    }
    assert_matches_onnxruntime(
        minimal_backend, nodes, {"x": make_random_array(rng, (2, 3, 4, 5))}, constants, tolerance=1e-4
    )


def test_minimal_device_reads_64_bit_indices(minimal_backend):
    feeds = {"x": np.arange(5, dtype=np.float32), "i": np.array([-5, 4, -1])}
    assert_matches_onnxruntime(minimal_backend, [make_node("Gather", "x i")], feeds)
    session = InferenceSession(make_model([make_node("Gather", "x i")], feeds), backend=minimal_backend)
    for index in (2**32, -(2**32), 2**32 - 1):
        with pytest.raises(InvalidArgumentError, match="out of range"):
            session.run(None, {**feeds, "i": minimal_backend.tensor([index])})


def test_minimal_device_rejects_64_bit_arithmetic(minimal_backend):
    with pytest.raises(UnsupportedError, match="GL_ARB_gpu_shader_int64"):
        assert_matches_onnxruntime(minimal_backend, [make_node("Add", "x x")], {"x": np.arange(2000)})
