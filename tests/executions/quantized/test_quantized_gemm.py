import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    make_node,
    make_random_array,
)
from tests.support.quantized import (
    count_constant_bytes,
    make_random_scales,
    make_session_and_reference,
)

WEIGHTS = {
    # The type and the bits of the weights, the shape of their parameters, and the attributes.
    "per tensor": (TensorProto.UINT8, 8, (), {}),
    "per column": (TensorProto.INT8, 8, (62,), {"axis": 0}),
    "16 bits": (TensorProto.INT16, 16, (62,), {"axis": 0}),
    "4 bits in blocks": (TensorProto.INT4, 4, (62, 5), {"axis": 1, "block_size": 64}),
}


@pytest.mark.parametrize("case", WEIGHTS)
def test_dequantized_matrices_stay_quantized(any_backend, rng, case):
    element_type, bits, shape, attributes = WEIGHTS[case]
    minimum = 0 if element_type == TensorProto.UINT8 else -(2 ** (bits - 1))
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    w, z = (np.asarray(rng.integers(minimum, minimum + 2**bits, size)).astype(dtype) for size in ((62, 301), shape))
    feeds = {"x": make_random_array(rng, (3, 301))}
    constants = {"w": w, "z": z, "s": make_random_scales(rng, shape), "c": make_random_array(rng, 62)}
    nodes = [make_node("DequantizeLinear", "w s z", "d", **attributes), make_node("Gemm", "x d c", transB=1)]
    session, expected = make_session_and_reference(any_backend, nodes, feeds, constants)
    assert_matches(session.run(None, feeds), expected)
    assert len(session.executor.graph.nodes) == 1
    assert count_constant_bytes(session) < w.size * (bits + 2) / 8


def test_weights_quantized_in_the_model_stay_quantized(any_backend, rng):
    feeds = {"x": make_random_array(rng, (1, 16, 6, 6))}
    constants = {
        "w": make_random_array(rng, (32, 16, 3, 3)),
        "s": make_random_scales(rng, 32),
        "z": make_random_array(rng, 32, "int8") // 8,
    }
    nodes = [
        make_node("QuantizeLinear", "w s z", "q", axis=0),
        make_node("DequantizeLinear", "q s z", "d", axis=0),
        make_node("Conv", "x d s", pads=[1] * 4),
    ]
    session = check_against_onnxruntime(any_backend, nodes, feeds, constants)
    assert count_constant_bytes(session) < 1.2 * constants["w"].size


def test_embeddings_stay_quantized(backend, rng):
    constants = {"w": make_random_array(rng, (100, 16), "int8"), "s": make_random_scales(rng, ())}
    nodes = [make_node("DequantizeLinear", "w s", "d"), make_node("Gather", "d x")]
    session = check_against_onnxruntime(backend, nodes, {"x": np.array([[3, 99, -2]])}, constants)
    assert count_constant_bytes(session) == 1600


def test_matmul_supports_per_row_scales(backend, rng):
    constants = {"w": make_random_array(rng, (8, 8), "int8"), "s": make_random_scales(rng, 8)}
    nodes = [make_node("DequantizeLinear", "w s", "d", axis=0), make_node("MatMul", "x d")]
    check_against_onnxruntime(backend, nodes, {"x": make_random_array(rng, (3, 8))}, constants)


def test_weights_stay_quantized_in_branches(backend, rng):
    """As in decoders that are merged with their first step."""

    def make_branch(op):
        nodes = [make_node(op, "x", f"{op}_x"), make_node("MatMulInteger", f"{op}_x w", op)]
        return helper.make_graph(nodes, op, [], [helper.make_tensor_value_info(op, TensorProto.INT32, None)])

    constants = {"w": make_random_array(rng, (64, 64), "uint8")}
    feeds = {"x": make_random_array(rng, (5, 64), "uint8"), "first": np.array(True)}
    nodes = [make_node("If", "first", then_branch=make_branch("Identity"), else_branch=make_branch("BitwiseNot"))]
    session = check_against_onnxruntime(backend, nodes, feeds, constants)
    assert count_constant_bytes(session) < 2 * 1.2 * 64 * 64  # each branch has its copy


def test_quantized_matmul_supports_any_input_shape(small_backend, rng):
    constants = {"w": make_random_array(rng, (200, 300), "int8"), "s": make_random_scales(rng, 300)}
    nodes = [make_node("DequantizeLinear", "w s", "d"), make_node("MatMul", "x d")]
    for shape in [(200,), (0, 200), (2, 1, 200), (3, 40, 200)]:
        check_against_onnxruntime(small_backend, nodes, {"x": make_random_array(rng, shape)}, constants)
