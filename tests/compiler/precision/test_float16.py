"""`precision="fp16"`: the values that are stored as float16, and those that must stay float32."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from glbackend import InferenceSession, InvalidArgumentError, Tensor
from glbackend import functional as F
from glbackend.compiler.precision.float16 import convert_to_float16
from tests.support.graphs import compile_nodes, find_node, make_random_arrays, make_scalars
from tests.support.helpers import (
    assert_matches,
    compute_relative_error,
    count_dispatches,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)

FLOAT16_TOLERANCE = 2e-3  # a few roundings of 2⁻¹¹


def make_weights(rng, *shape):
    fan_in = shape[0] if len(shape) == 2 else np.prod(shape[1:])
    return make_random_array(rng, shape) / np.float32(np.sqrt(fan_in))


def check_float16(backend, nodes, feeds, constants, outputs=("y",), tolerance=FLOAT16_TOLERANCE):
    """Compare with ONNX Runtime in float32, and the number of dispatches with our own."""
    model = make_model(nodes, feeds, constants, outputs)
    session = InferenceSession(model, backend=backend, precision="fp16")
    assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds), tolerance)
    assert count_dispatches(session, feeds) <= count_dispatches(InferenceSession(model, backend=backend), feeds)
    return session


def get_weight_bytes(session):
    return sum(x.constant.allocation.nbytes for x in session.executor.graph.constants if isinstance(x.constant, Tensor))


def round_to_float16(x):
    return x.astype(np.float16).astype(np.float64)


def compile_float16(backend, rng, nodes, outputs="y"):
    feeds = {"x": make_random_array(rng, (3, 16))}
    constants = make_random_arrays(rng, w=(16, 16), v=(16, 16)) | make_scalars(large=1e4)
    return compile_nodes(backend, nodes, feeds, constants, outputs, last_pass="convert_to_float16", precision="fp16")


@pytest.mark.parametrize(
    ("nodes", "outputs", "expected"),
    [
        ("g = Tanh(h)", "y", np.float16),
        ("g = Transpose(h)", "y", np.float16),
        ("g = Tanh(h)", "y g", np.float32),
        ("g = Transpose(h)", "y h", np.float32),
        ("g = Mul(h, large)", "y", np.float32),
        ("g = Exp(h)", "y", np.float32),
        ("g = Sin(h)", "y", np.float32),
        ("g = Softmax<axis=0>(h) z = Neg(g)", "y z", np.float32),
    ],
)
def test_activation_between_layers_is_float16_only_where_that_is_safe(backend, rng, nodes, outputs, expected):
    graph = compile_float16(backend, rng, f"h = MatMul(x, w) {nodes} y = MatMul(g, v)", outputs)
    assert [x.dtype for x in graph.outputs[0].producer.inputs] == [expected, np.float16]
    assert all(value.dtype == np.float32 for value in (*graph.inputs, *graph.outputs))


def test_weights_that_compute_a_phase_stay_float32(backend, rng):
    graph = compile_float16(backend, rng, "h = MatMul(x, w) y = Sin(h)")
    assert find_node(graph, "MatMul").inputs[1].dtype == np.float32


def test_gemm_with_an_input_of_unknown_dtype_takes_the_dtype_of_its_weights(backend, rng):
    graph = compile_nodes(
        backend,
        "h = MatMul(x, w) y = MatMul(h, w)",
        make_random_arrays(rng, x=(3, 16)),
        make_random_arrays(rng, w=(16, 16)),
        last_pass="check_supported",
    )
    graph.inputs[0].dtype = None
    convert_to_float16(graph)
    assert [node.attributes["epilogue"].terms[-1].value for node in graph] == [np.float16, np.float32]
    assert graph.inputs[0].dtype is None


def test_convolutional_network_takes_half_the_memory(any_backend, rng):
    nodes = [
        make_node("Conv", "x w1 b", "c1", pads=[1] * 4),
        make_node("Relu", "c1", "r1"),
        make_node("Conv", "r1 depthwise", "c2", pads=[1] * 4, group=32),
        make_node("HardSwish", "c2", "r2"),
        make_node("Conv", "r2 w3 b", "c3"),
        make_node("Add", "c3 r1", "sum"),
        make_node("MaxPool", "sum", "small", kernel_shape=[2, 2], strides=[2, 2]),
        make_node("ConvTranspose", "small up b", "large", strides=[2, 2]),
        make_node("Concat", "large r1", "both", axis=1),
        make_node("Pad", "both pads filler", "padded"),
        make_node("GlobalAveragePool", "padded", "pooled"),
        make_node("Flatten", "pooled", "flat"),
        make_node("Gemm", "flat w4", transB=1),
    ]
    constants = {
        "w1": make_weights(rng, 32, 4, 3, 3),
        "b": make_random_array(rng, 32),
        "depthwise": make_weights(rng, 32, 1, 3, 3),
        "w3": make_weights(rng, 32, 32, 1, 1),
        "up": make_weights(rng, 32, 32, 2, 2),
        "w4": make_weights(rng, 40, 64),
        "pads": np.array([0, 0, 1, 1] * 2),
        "filler": np.float32(0.3),
    }
    feeds = {"x": make_random_array(rng, (1, 4, 24, 24))}
    float16_session = check_float16(any_backend, nodes, feeds, constants)
    float32_session = InferenceSession(make_model(nodes, feeds, constants), backend=any_backend)
    float32_session.run(None, feeds)
    assert get_weight_bytes(float16_session) <= 0.55 * get_weight_bytes(float32_session)
    assert float16_session.executor.arena.nbytes <= 0.55 * float32_session.executor.arena.nbytes


def test_sums_are_float32_and_only_storage_is_round_to_float16(any_backend, rng):
    feeds, constants = (
        {"x": make_random_array(rng, (5, 2000))},
        {"w": make_weights(rng, 2000, 23), "v": make_weights(rng, 23, 9)},
    )
    model = make_model([make_node("MatMul", "x w", "h"), make_node("MatMul", "h v")], feeds, constants)
    (y,) = InferenceSession(model, backend=any_backend, precision="fp16").run(None, feeds)
    assert y.dtype == np.float32
    assert (
        compute_relative_error(
            y, round_to_float16(feeds["x"] @ round_to_float16(constants["w"])) @ round_to_float16(constants["v"])
        )
        < 5e-5
    )
    assert compute_relative_error(y, feeds["x"] @ constants["w"] @ constants["v"]) > 1e-4


def make_decomposed_norm(x, y):
    return [
        make_node("ReduceMean", f"{x} last", f"{y}.mean"),
        make_node("Sub", f"{x} {y}.mean", f"{y}.centered"),
        make_node("Mul", f"{y}.centered {y}.centered", f"{y}.squares"),
        make_node("ReduceMean", f"{y}.squares last", f"{y}.variance"),
        make_node("Add", f"{y}.variance epsilon", f"{y}.total"),
        make_node("Sqrt", f"{y}.total", f"{y}.deviation"),
        make_node("Div", f"{y}.centered {y}.deviation", y),
    ]


@pytest.mark.parametrize("outputs_cache", [False, True])
def test_transformer_keeps_its_mask_and_residual_stream_in_float32(any_backend, rng, outputs_cache):
    nodes = [
        make_node("Gather", "table tokens", "embedded"),
        make_node("Mul", "embedded hundreds", "scaled"),
        make_node("Mul", "scaled hundreds", "stream"),
        *make_decomposed_norm("stream", "normal"),
        *(make_node("MatMul", f"normal w{name}", name) for name in "qkv"),
        make_node("Transpose", "k", "keys", perm=[0, 2, 1]),
        make_node("MatMul", "q keys", "scores"),
        make_node("Mul", "hidden lowest", "mask"),
        make_node("Add", "scores mask", "masked"),
        make_node("Softmax", "masked", "probabilities"),
        make_node("MatMul", "probabilities v", "mixed"),
        make_node("MatMul", "mixed wo", "update"),
        make_node("Add", "stream update", "later"),
        make_node("LayerNormalization", "later scale", "y"),
        make_node("MatMul", "mixed wq", "z"),
    ]
    constants = {
        "table": make_random_array(rng, (200, 16)), "hundreds": np.float32(900), "last": np.array([-1]),
        "epsilon": np.float32(1e-12), "lowest": np.finfo(np.float32).min, "scale": make_random_array(rng, 16),
        **{f"w{name}": make_weights(rng, 16, 16) / 2 for name in "qkvo"},
    }  # fmt: skip
    hidden = np.float32([[[0] * 5 + [1] * 4], [[1] * 9]])  # every key of the second sequence is masked
    feeds = {"tokens": rng.integers(0, 200, (2, 9)), "hidden": hidden}
    session = check_float16(any_backend, nodes, feeds, constants, ["y", "z", *("kv" if outputs_cache else "")])
    assert get_weight_bytes(session) == 2 * constants["table"].size


@pytest.mark.parametrize("scale", [1e-7, 1e6])
def test_unfused_norm_does_not_overflow_or_underflow(backend, rng, scale):
    nodes = [
        make_node("MatMul", "x w", "h"),
        make_node("Mul", "h h", "squares"),
        make_node("ReduceMean", "squares last", "power"),
        make_node("Max", "power epsilon", "total"),
        make_node("Pow", "total exponent", "inverse"),
        make_node("Mul", "h inverse", "normal"),
        make_node("MatMul", "normal w"),
    ]
    constants = {"w": make_weights(rng, 16, 16), "last": np.array([-1]), "epsilon": np.float32(1e-20)}
    feeds = {"x": make_random_array(rng, (3, 16)) * np.float32(scale)}
    check_float16(backend, nodes, feeds, {**constants, "exponent": np.float32(-0.5)})


@pytest.mark.parametrize("scale", [1e-8, 1e6])
def test_weights_outside_the_float16_range_stay_float32(backend, rng, scale):
    constants = {"w": make_weights(rng, 16, 16) * np.float32(scale)}
    check_float16(
        backend, [make_node("MatMul", "x w")], {"x": make_random_array(rng, (3, 16))}, constants, tolerance=1e-6
    )


def test_sampling_coordinates_keep_full_precision(backend, rng):
    nodes = [
        make_node("MatMul", "points rotation", "rotated"),
        make_node("MatMul", "rotated rotation", "grid"),
        make_node("GridSample", "x grid"),
    ]
    feeds = {"x": make_random_array(rng, (1, 2, 300, 300)), "points": make_random_array(rng, (1, 9, 9, 2)) / 3}
    check_float16(backend, nodes, feeds, {"rotation": np.float32([[0.6, 0.8], [-0.8, 0.6]])}, tolerance=1e-4)


def test_phases_keep_full_precision(backend, rng):
    nodes = [make_node("MatMul", "x w", "phases"), make_node("Sin", "phases", "waves"), make_node("MatMul", "waves v")]
    check_float16(
        backend,
        nodes,
        {"x": make_random_array(rng, (4, 16))},
        {"w": 300 * make_weights(rng, 16, 16), "v": make_weights(rng, 16, 8)},
    )


def test_counts_and_shapes_are_exact(backend, rng):
    nodes = [
        make_node("Conv", "x w", "c"),
        make_node("Resize", "c _ scales", "long", mode="linear"),
        make_node("Conv", "long w", "y"),
        make_node("Shape", "long", "length", start=2),
        make_node("Cast", "length", "end", to=TensorProto.FLOAT),
        make_node("Squeeze", "end", "limit"),
        make_node("Range", "one limit one", "positions"),
        make_node("Sigmoid", "y", "gate"),
        make_node("Ceil", "gate", "ones"),
        make_node("CumSum", "ones axis", "counts"),
    ]
    constants = {"w": make_weights(rng, 4, 4, 1), "scales": np.float32([1, 1, 1.0007]), "one": np.float32(1)}
    feeds = {"x": make_random_array(rng, (1, 4, 3000))}
    outputs = ["y", "positions", "counts"]
    _, positions, counts = check_float16(backend, nodes, feeds, {**constants, "axis": np.array(2)}, outputs).run(
        None, feeds
    )
    np.testing.assert_array_equal(positions, np.arange(1, 3002))
    np.testing.assert_array_equal(counts[0, 0], np.arange(1, 3003))


def test_quantisation_scales_keep_full_precision(backend, rng):
    nodes = [
        make_node("DequantizeLinear", "codes scale", "w"),
        make_node("MatMul", "x w", "h"),
        make_node("QuantizeLinear", "h step zero", "q"),
        make_node("DequantizeLinear", "q step zero"),
    ]
    constants = {
        "codes": make_random_array(rng, (16, 16), np.int8),
        "scale": np.float32(1e-9),
        "step": np.float32(1e-8),
    }
    check_float16(
        backend, nodes, {"x": make_random_array(rng, (3, 16))}, {**constants, "zero": np.int8(0)}, tolerance=1e-6
    )


def test_values_of_other_dtypes_are_not_converted(backend, rng):
    nodes = [
        make_node("MatMul", "x w", "h"),
        make_node("MatMul", "h w", "g"),
        make_node("Cast", "g", "narrow", to=TensorProto.FLOAT16),
        make_node("MatMul", "narrow narrow_weights", "y"),
        make_node("Cast", "h", "wide", to=TensorProto.DOUBLE),
        make_node("MatMul", "wide wide_weights", "z"),
        make_node("CastLike", "wide h", "back"),
        make_node("ArgMax", "g", "best"),
    ]
    w = make_weights(rng, 16, 16)
    constants = {"w": w, "narrow_weights": w.astype(np.float16), "wide_weights": w.astype(np.float64)}
    check_float16(backend, nodes, {"x": make_random_array(rng, (3, 16))}, constants, ["y", "z", "back", "best", "w"])


@pytest.mark.parametrize("repeat", [False, True])
def test_subgraphs_match_the_float32_reference(backend, rng, repeat):
    def make_graph(nodes, inputs, outputs):
        return helper.make_graph(nodes, "inner", inputs, list(map(helper.make_empty_tensor_value_info, outputs)))

    element_types = {"iteration": TensorProto.INT64, "condition": TensorProto.BOOL, "state": TensorProto.FLOAT}
    layers = [make_node("MatMul", "state w", "a"), make_node("Tanh", "a", "b"), make_node("MatMul", "b w", "next")]
    declared = [
        helper.make_tensor_value_info(name, element_type, None if name == "state" else [])
        for name, element_type in element_types.items()
    ]
    body = make_graph([*layers, make_node("Identity", "condition", "again")], declared, ["again", "next"])
    looped = make_graph([make_node("Loop", "trip_count _ h", "looped", body=body)], [], ["looped"])
    nodes = [
        make_node("MatMul", "x w", "h"),
        make_node(
            "If",
            "repeat",
            "chosen",
            then_branch=looped,
            else_branch=make_graph([make_node("Neg", "h", "n")], [], ["n"]),
        ),
        make_node("MatMul", "chosen w"),
    ]
    feeds = {"x": make_random_array(rng, (3, 16)), "repeat": np.array(repeat)}
    check_float16(backend, nodes, feeds, {"w": make_weights(rng, 16, 16), "trip_count": np.array(2)})


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_compiled_functions_keep_their_dtypes(backend, rng, dtype):
    w = make_weights(rng, 16, 16)
    layers = backend.compile(lambda x, v: F.matmul(F.tanh(F.matmul(x, v)), v), precision="fp16")
    x = make_random_array(rng, (3, 16))
    assert 1e-5 < compute_relative_error(layers(x, w).numpy(), np.tanh(x @ w) @ w) < FLOAT16_TOLERANCE
    x, w = x.astype(dtype), w.astype(dtype)
    assert_matches([layers(x, w).numpy()], [np.tanh(x @ w) @ w], 1e-12 if dtype == np.float64 else FLOAT16_TOLERANCE)


def test_pickled_session_keeps_its_precision(rng, tmp_path):
    feeds = {"x": make_random_array(rng, (3, 16))}
    onnx.save(make_model([make_node("MatMul", "x w")], feeds, {"w": make_weights(rng, 16, 16)}), tmp_path / "m.onnx")
    session = InferenceSession(tmp_path / "m.onnx", precision="fp16")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(session)).run(None, feeds), session.run(None, feeds))


@pytest.mark.parametrize("precision", ["half", "FP16", None, np.float16])
def test_other_precisions_are_rejected(backend, precision):
    with pytest.raises(InvalidArgumentError, match="precision"):
        InferenceSession(b"", backend=backend, precision=precision)
    with pytest.raises(InvalidArgumentError, match="precision"):
        backend.compile(F.abs, precision=precision)


def test_every_float16_value_is_read_exactly(any_backend):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    np.testing.assert_array_equal(F.astype(any_backend.tensor(values), np.float32).numpy(), values.astype(np.float32))
