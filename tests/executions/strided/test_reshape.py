"""The rank rules of the operators whose output rank depends on a list of sizes or axes."""

import numpy as np
import pytest

from glbackend.compiler.type_inference import infer_node_types
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Value


@pytest.fixture
def builder():
    return Builder(Graph([Value("x", np.dtype("float32"), 4), Value("sizes", np.dtype("int64"), 1)]), infer_node_types)


@pytest.mark.parametrize(
    ("op", "argument", "expected_rank"),
    [
        ("Reshape", [0, -1], 2),
        ("Squeeze", [1], 3),
        ("Unsqueeze", [0, 1], 6),
        ("Expand", [3], 4),
        ("Expand", [1] * 5, 5),
    ],
)
def test_rank_follows_from_a_constant_list_only(builder, op, argument, expected_rank):
    x, sizes = builder.graph.inputs
    assert builder.emit(op, x, builder.add_constant(argument)).rank == expected_rank
    assert builder.emit(op, x, sizes).rank is None


def test_squeeze_rank_requires_explicit_axes(builder):
    x, _ = builder.graph.inputs
    assert builder.emit("Squeeze", x, axes=(0, 2)).rank == 2
    assert builder.emit("Squeeze", x).rank is None


def test_reshape_rank_follows_from_shape_arithmetic(builder):
    (x, sizes), emit, constant = builder.graph.inputs, builder.emit, builder.add_constant
    shape = emit("Shape", x, start=1)
    leading_sizes = emit("Slice", shape, constant([0]), constant([-1]))
    last_size = emit("Unsqueeze", emit("Gather", shape, constant(-1)), constant([0]))
    assert emit("Reshape", x, emit("Concat", leading_sizes, last_size, constant([1, -1]), axis=0)).rank == 5
    assert emit("Reshape", x, emit("Concat", leading_sizes, sizes, axis=0)).rank is None
    assert emit("Reshape", x, emit("Slice", shape, sizes, constant([-1]))).rank is None
