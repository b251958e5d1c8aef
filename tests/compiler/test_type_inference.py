"""Inference of dtypes, ranks and shape-derived values."""

import numpy as np
import pytest

from glbackend.compiler.type_inference import infer_graph_types
from tests.ir.graphs import make_builder
from tests.support.graphs import compile_nodes


@pytest.mark.parametrize(
    ("nodes", "dtype", "rank", "is_shape_derived"),
    [
        ("t = Transpose(x) y = Unsqueeze(t, axes)", np.float32, 3, False),
        ("y = Less(x, x)", np.bool_, 2, False),
        ("s = Shape(x) y = Add(s, axes)", np.int64, 1, True),
        ("s = Shape(x) y = Cast<to=1>(s)", np.float32, 1, True),
        ("s = Shape(x) f = Cast<to=1>(s) y = Add(f, x)", np.float32, 2, False),
    ],
)
def test_types_propagate_from_inputs_and_constants(backend, nodes, dtype, rank, is_shape_derived):
    feeds = {"x": np.ones((2, 2), np.float32)}
    (y,) = compile_nodes(backend, nodes, feeds, {"axes": [0]}, last_pass="decompose_operators").outputs
    assert (y.dtype, y.rank, y.is_shape_derived) == (dtype, rank, is_shape_derived)


def test_random_values_are_not_shape_derived(backend):
    graph = compile_nodes(backend, "r = RandomUniform<shape=[2]>() y = Neg(r)", {}, last_pass="decompose_operators")
    assert not graph.outputs[0].is_shape_derived


def test_types_of_unknown_operators_and_invalid_nodes_stay_unknown():
    builder, x = make_builder()
    x.dtype, x.rank = np.dtype(np.float32), 2
    outputs = [builder.emit("Unregistered", x), builder.emit("glbackend.Elementwise", x)]  # it has no expression
    infer_graph_types(builder.graph)
    assert [(y.dtype, y.rank) for y in outputs] == [(None, None)] * 2
