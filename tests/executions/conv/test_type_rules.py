"""The dtype and rank rules of the GEMM, convolution and pooling operators agree with their outputs."""

import numpy as np
import pytest

from glbackend.compiler.type_inference import infer_graph_types
from tests.support.graphs import compile_nodes, get_operators, make_random_arrays, run_nodes


@pytest.mark.parametrize(
    ("op", "nodes"),
    [
        ("MatMul", "y = MatMul(x, vector)"),
        ("MatMul", "y = MatMul(vector, x)"),
        ("MatMul", "m = MatMul(x, x) y = Less(m, rank5)"),
        ("Conv", "c = Conv(x, w, vector) y = Cast<to=10>(c)"),
        ("Conv", "c = Conv(x, w) y = Add(c, rank5)"),
        ("ConvTranspose", "c = ConvTranspose(x, w, vector) y = Less(c, x)"),
        ("MaxPool", "m, y = MaxPool<kernel_shape=[2, 2]>(x)"),
        ("PointwiseDepthwiseConv", "c = Conv(x, w) d = Conv<group=4>(c, depthwise, vector) y = Cast<to=10>(d)"),
        ("SqueezeExcitation", "m = GlobalAveragePool(x) h = Conv(m, w, vector) g = Conv(h, w) y = Less(g, x)"),
        ("ConcatConv", "c = Concat<axis=1>(x, x) s = Conv(c, wide, vector) y = Cast<to=10>(s)"),
    ],
)
def test_inferred_type_matches_the_output(backend, rng, op, nodes):
    feeds = make_random_arrays(rng, x=(1, 4, 4, 4))
    constants = make_random_arrays(rng, vector=(4,), w=(4, 4, 1, 1), depthwise=(4, 1, 3, 3), wide=(4, 8, 1, 1))
    constants["rank5"] = np.ones((1,) * 5, np.float32)
    graph = compile_nodes(backend, nodes, feeds, constants)
    infer_graph_types(graph)
    (y,) = run_nodes(backend, nodes, feeds, constants)
    assert get_operators(graph)[-1] == op
    assert (graph.outputs[0].dtype, graph.outputs[0].rank) == (y.dtype, y.ndim)
