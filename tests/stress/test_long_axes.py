"""In each case, one axis exceeds both llvmpipe's loop iteration limit and the maximum workgroup count."""

import contextlib

import numpy as np
import pytest

from glbackend import InferenceSession, UnsupportedError
from tests.support.helpers import assert_matches, make_model, make_node, run_onnxruntime

N = 270_001  # over 65,535 iterations even at four elements per iteration


def make_case(op, *inputs, outputs="y", opset=21, **attributes):
    """In `inputs`, a tuple is the shape of a random feed, a function generates a feed, and the rest are constants."""
    shapes = "-".join("x".join("N" if n >= N // 4 else str(n) for n in x) for x in inputs if isinstance(x, tuple))
    return pytest.param((op, inputs, outputs, opset, attributes), id=f"{op}-{shapes}")


def make_int_generator(high, *shape, dtype=np.int64):
    return lambda rng: rng.integers(0, high, shape).astype(dtype)


def make_floats(*values):
    return np.array(values, np.float32)


CASES = [
    make_case("MatMul", (2, N), (N, 3)),
    make_case("MatMul", (N,), (N,)),
    make_case("MatMul", (N, 2), (2, 3)),
    make_case("MatMul", (2, 3), (3, N)),
    make_case("MatMul", (N, 1, 2), (N, 2, 2)),
    make_case("Gemm", (N, 2), (3, N), transA=1, transB=1),
    make_case("MatMulInteger", make_int_generator(9, 2, N, dtype="u1"), make_int_generator(9, N, 3, dtype="u1")),
    make_case("ConvInteger", make_int_generator(9, 1, N, 2, dtype="u1"), make_int_generator(9, 2, N, 1, dtype="u1")),
    make_case("Einsum", (2, N), (N,), equation="ab,b->a"),
    make_case("Conv", (1, N, 2), (2, N, 1)),
    make_case("Conv", (1, 1, N + 2), (2, 1, N)),
    make_case("Conv", (1, 4, N + 2), (4, 1, N), group=4),
    make_case("Conv", (1, 4, N + 2, 1), (4, 1, N, 1), group=4),
    make_case("Conv", (1, 4, 301, 301), (4, 1, 300, 300), group=4),
    make_case("Conv", (1, 2 * N, 2), (N, 2, 1), group=N),
    make_case("Conv", (N, 2, 2), (2, 2, 2)),
    make_case("Conv", (1, 1, 2), (N, 1, 1)),
    make_case("ConvTranspose", (1, N, 2), (N, 2, 2)),
    make_case("ConvTranspose", (1, 2, 2), (2, 2, 2), strides=[N]),
    make_case("ConvTranspose", (1, 4, 2), (4, 1, 5000), group=4),
    make_case("MaxPool", (1, 2, 8192), kernel_shape=[8191], outputs="y z"),
    make_case("AveragePool", (1, 2, 91, 91), kernel_shape=[90, 90]),
    make_case("GlobalAveragePool", (1, 2, N)),
    make_case("GlobalMaxPool", (1, N, 2)),
    make_case("ReduceSum", (2, N), [1]),
    make_case("ReduceMax", (N, 2), [0]),
    make_case("ReduceLogSumExp", (3, 2, N), [0, 2]),
    make_case("ArgMax", (N, 2), axis=0),
    make_case("Hardmax", (2, N)),
    make_case("Softmax", (2, N)),
    make_case("LogSoftmax", (N, 2), axis=0),
    make_case("LayerNormalization", (2, N), (N,)),
    make_case("InstanceNormalization", (1, 2, N), (2,), (2,)),
    make_case("GroupNormalization", (1, N, 2), (N,), (N,), num_groups=1),
    make_case("LpNormalization", (N, 2), axis=0),
    make_case("LRN", (1, N, 1, 2), size=5),
    make_case("CumSum", make_int_generator(9, 2, N), np.int64(1)),
    make_case("CumSum", make_int_generator(9, N, 2), np.int64(0), reverse=1),
    make_case("TopK", (2, N), [3], outputs="y z"),
    make_case("TopK", (N, 1), [N], axis=0, outputs="y z"),
    make_case("Unique", make_int_generator(1000, N), outputs="y z u v"),
    make_case("NonZero", make_int_generator(2, 2, N)),
    make_case("Compress", (N,), make_int_generator(2, N, dtype="?")),
    make_case("Gather", (5, 2), make_int_generator(5, N)),
    make_case("GatherND", (2, N), make_int_generator(2, 3, 1)),
    make_case(
        "ScatterElements", make_int_generator(9, 2), make_int_generator(2, N), make_int_generator(9, N), reduction="add"
    ),
    make_case("ScatterND", (2, N), [[1]], (1, N)),
    make_case("OneHot", make_int_generator(N, 2), np.int64(N), make_floats(0, 1)),
    make_case("Tile", (3,), [N]),
    make_case("Slice", (2, N), [-1], [-(2**63)], [1], [-3]),
    make_case("Transpose", (N, 3)),
    make_case("Trilu", (N, 2)),
    make_case("ReverseSequence", (N, 2), [N, 7]),
    make_case("Resize", (1, N, 2, 2), None, make_floats(1, 1, 2, 2), mode="linear"),
    make_case("GridSample", (1, N, 2, 2), (1, 1, 2, 2)),
    make_case("RoiAlign", (1, 1, 300, 300), make_floats([0, 0, 299, 299]), [0]),
    make_case("DynamicQuantizeLinear", (N,), outputs="y z u"),
    make_case("GRU", (2, 1, N), lambda rng: np.full((1, 3, N), 1e-6, "f4"), (1, 3, 1), hidden_size=1),
    make_case("Attention", (1, 1, 2, 4), (1, 1, N, 4), (1, 1, N, 4), opset=23),
    make_case("Attention", (1, 1, N, 4), (1, 1, 2, 4), (1, 1, 2, 4), opset=23),
    make_case("Attention", (1, 1, 2, 4), (1, 1, 2, 4), (1, 1, 2, N), opset=23),
    make_case("DFT", (1, 2**18, 1)),
]
UNSUPPORTED_ON_LLVMPIPE = [
    make_case("MaxPool", (1, 2, N + 1), kernel_shape=[N]),
    make_case("AveragePool", (1, 2, 300, 300), kernel_shape=[300, 300]),
    make_case("Resize", (1, 1, 1, N), None, None, [1, 1, 1, 2], mode="linear", antialias=1),
    make_case("RoiAlign", (1, 1, 2, N), make_floats([0, 0, N - 1, 1]), [0]),
    make_case("MaxRoiPool", (1, 1, 2, N), make_floats([0, 0, 0, N - 1, 1]), pooled_shape=[1, 1]),
]


@pytest.mark.parametrize("arguments", CASES)
def test_long_axis_matches_onnxruntime(backend, arguments):
    assert_matches_onnxruntime(backend, *arguments)


@pytest.mark.parametrize("arguments", UNSUPPORTED_ON_LLVMPIPE)
def test_long_window_is_correct_or_rejected(backend, arguments):
    with pytest.raises(UnsupportedError, match="limit of") if backend.device.loop_limit else contextlib.nullcontext():
        assert_matches_onnxruntime(backend, *arguments)


def test_wrap_padding_longer_than_the_input_matches_numpy(backend):
    # NumPy is the reference: ONNX Runtime 1.30 leaves zeros after the first wrap.
    feeds = {"x": make_floats(1, 2, 3)}
    model = make_model([make_node("Pad", "x pads", mode="wrap")], feeds, {"pads": [N, N]})
    (y,) = InferenceSession(model, backend=backend).run(None, feeds)
    np.testing.assert_array_equal(y, np.pad(feeds["x"], N, "wrap"), strict=True)


def assert_matches_onnxruntime(backend, op, inputs, outputs, opset, attributes):
    rng, feeds, constants = np.random.default_rng(0), {}, {}
    for k, x in enumerate(inputs):
        if isinstance(x, tuple) or callable(x):
            feeds[f"x{k}"] = x(rng) if callable(x) else rng.random(x, np.float32)
        elif x is not None:
            constants[f"x{k}"] = x
    names = " ".join("_" if x is None else f"x{k}" for k, x in enumerate(inputs))
    model = make_model([make_node(op, names, outputs, **attributes)], feeds, constants, outputs.split(), opset)
    # Some ONNX Runtime kernels sum N float32 terms sequentially, which itself has an error of about 1e-4.
    assert_matches(InferenceSession(model, backend=backend).run(None, feeds), run_onnxruntime(model, feeds), 3e-4)
