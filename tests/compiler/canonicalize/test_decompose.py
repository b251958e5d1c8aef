"""Decomposition of composite and elementwise operators."""

from tests.support.graphs import compile_nodes, find_node, get_operators, make_random_arrays


def test_composite_operator_is_decomposed_recursively(backend, rng):
    feeds = make_random_arrays(rng, a=(2, 3), b=(4, 3), c=(4,))
    graph = compile_nodes(backend, "y = Gemm<transB=1>(a, b, c)", feeds, last_pass="decompose_operators")
    assert get_operators(graph) == ["SwapLastAxes", "MatMul", "Elementwise"]


def test_repeated_operand_is_one_input_of_the_expression(backend, rng):
    graph = compile_nodes(backend, "y = Mul(x, x)", make_random_arrays(rng, x=(2,)), last_pass="decompose_operators")
    assert list(find_node(graph, "Elementwise").inputs) == graph.inputs


def test_lowered_operator_is_not_decomposed(backend, rng):
    graph = compile_nodes(backend, "y = Softmax(x)", make_random_arrays(rng, x=(2,)), last_pass="decompose_operators")
    assert get_operators(graph) == ["Softmax"]
