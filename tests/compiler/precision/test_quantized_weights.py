"""Keeping quantised weights quantised."""

import numpy as np
import pytest

from tests.support.graphs import compile_nodes, get_operators, make_random_arrays, make_scalars
from tests.support.helpers import make_random_array

DEQUANTIZE = "w = DequantizeLinear<axis=0>(q, scale) "


def compile_quantized(backend, rng, nodes, feeds, weight_shape, scale=0.5, outputs="y"):
    constants = {"q": make_random_array(rng, weight_shape, np.int8)} | make_scalars(scale=scale, bias=np.ones(4))
    return compile_nodes(backend, nodes, feeds, constants, outputs, last_pass="keep_weights_quantized")


@pytest.mark.parametrize(
    ("nodes", "scale", "expected"),
    [
        ("y = MatMul(x, w)", 0.5, ["QuantizedMatMul"]),
        ("t = Transpose(w) y = MatMul(x, t)", [1, 2, 3, 4], ["QuantizedMatMul"]),
        ("y = MatMul(x, w)", [1, 2, 3, 4], ["DequantizeLinear", "MatMul"]),  # a scale for each row
        ("y = MatMul(w, x)", 0.5, ["Elementwise", "MatMul"]),
    ],
)
def test_matmul_dequantizes_its_weights(backend, rng, nodes, scale, expected):
    graph = compile_quantized(backend, rng, DEQUANTIZE + nodes, make_random_arrays(rng, x=(4, 4)), (4, 4), scale)
    assert get_operators(graph) == expected


def test_matmuls_share_their_encoded_weights(backend, rng):
    nodes, feeds = DEQUANTIZE + "y = MatMul(x, w) z = MatMul(y, w)", make_random_arrays(rng, x=(4, 4))
    graph = compile_quantized(backend, rng, nodes, feeds, (4, 4), outputs="z")
    first, second = graph.nodes
    assert first.inputs[1:] == second.inputs[1:]


@pytest.mark.parametrize(
    ("group_count", "expected"), [(1, ["QuantizedConv", "Reshape", "Elementwise"]), (4, ["Elementwise", "Conv"])]
)
def test_conv_dequantizes_its_weights_unless_it_is_depthwise(backend, rng, group_count, expected):
    nodes, feeds = DEQUANTIZE + f"y = Conv<group={group_count}>(x, w, bias)", make_random_arrays(rng, x=(1, 4, 5, 5))
    assert get_operators(compile_quantized(backend, rng, nodes, feeds, (4, 4 // group_count, 3, 3))) == expected


@pytest.mark.parametrize(
    ("scale", "expected"), [(0.5, ["Gather", "Elementwise"]), ([1, 2, 3, 4], ["DequantizeLinear", "Gather"])]
)
def test_per_tensor_table_is_gathered_before_it_is_dequantized(backend, rng, scale, expected):
    graph = compile_quantized(backend, rng, DEQUANTIZE + "y = Gather(w, ids)", {"ids": np.array([1])}, (4, 4), scale)
    assert get_operators(graph) == expected
