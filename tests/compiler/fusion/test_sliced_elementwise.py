"""Reading slices through strides."""

import numpy as np
import pytest

from tests.support.graphs import check_nodes, compile_nodes, get_operators, make_random_arrays

GATE = "t = Softmax(x) a, b = Split<axis=1, num_outputs=2>(t) c = Slice(b, start, end) y = Mul(a, c)"
CONSTANTS = {"start": [1], "end": [2], "scalar": -1, "vector": [0]}


def fuse_nodes(backend, rng, nodes):
    feeds = make_random_arrays(rng, x=(3, 8)) | {"fed": np.array([2])}
    check_nodes(backend, nodes, feeds, CONSTANTS)
    return compile_nodes(backend, nodes, feeds, CONSTANTS)


def test_elementwise_absorbs_splits_and_slices(backend, rng):
    graph = fuse_nodes(backend, rng, GATE)
    assert get_operators(graph) == ["Softmax", "SlicedElementwise"]
    softmax, node = graph
    assert list(node.positional_inputs) == [softmax.output] * 2
    assert [x.constant.tolist() for x in node.get_group("view_arguments")] == [[1], [2]]
    chains = [[view_op.op for view_op in chain] for chain in node.attributes["view_chains"]]
    assert chains == [["Split"], ["Split", "Slice"]]


def test_slice_with_fed_bounds_stays(backend, rng):
    assert "Slice" in get_operators(fuse_nodes(backend, rng, GATE.replace("start, end", "start, fed")))


def test_slice_of_a_graph_input_stays(backend, rng):
    graph = fuse_nodes(backend, rng, "a = Slice(x, start, end) y = Neg(a)")
    assert get_operators(graph) == ["Slice", "Elementwise"]


def test_distant_slice_stays(backend, rng):
    chain = "".join(f"s{i + 1} = Softmax(s{i})" for i in range(33))
    graph = fuse_nodes(backend, rng, f"s0 = Softmax(x) a = Slice(s0, start, end) {chain} y = Add(a, s33)")
    assert "Slice" in get_operators(graph)


@pytest.mark.parametrize(("index", "expected"), [("scalar", "Select"), ("vector", "Gather"), ("fed", "Gather")])
def test_gather_becomes_select_only_at_a_constant_scalar_index(backend, rng, index, expected):
    graph = fuse_nodes(backend, rng, f"t = Softmax(x) y = Gather<axis=1>(t, {index})")
    assert get_operators(graph) == ["Softmax", expected]
