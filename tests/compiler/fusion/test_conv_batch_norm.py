"""Folding BatchNormalization into Conv."""

import numpy as np
import pytest

from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import (
    compile_nodes,
    get_operators,
    make_scalars,
    run_nodes,
)

CONV_NORM = "c = Conv(x, w) y = BatchNormalization<epsilon=0.0>(c, gain, shift, mean, variance)"


@pytest.mark.parametrize("outputs", ["y", "y c"])
@pytest.mark.parametrize(("weight", "gain", "variance"), [(1, 2, 3), (1, 1, 0), (1e20, 1e20, 1)])
def test_batch_norm_is_not_folded_into_infinite_weights(backend, outputs, weight, gain, variance):
    x = np.float32([3, 1]).reshape(1, 2, 1, 1) / np.float32(weight)
    constants = make_scalars(gain=[gain], shift=[0], mean=[0], variance=[variance])
    constants["w"] = np.float32([weight, -weight]).reshape(1, 2, 1, 1)
    y = run_nodes(backend, CONV_NORM, {"x": x}, constants, outputs)[0]
    np.testing.assert_allclose(y.item(), 2 * gain / variance**0.5 if variance else np.inf, rtol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "variance", "outputs", "is_folded"),
    [("f4", 3, "y", True), ("f4", 3, "y c", False), ("f4", 0, "y", False), ("f2", 3, "y", False)],
)
def test_batch_norm_is_folded_into_the_weights_and_bias(backend, dtype, variance, outputs, is_folded):
    feeds = {"x": np.ones((1, 2, 1, 1), dtype)}
    constants = make_scalars(dtype, w=[[[[1]], [[-2]]]], gain=[2], shift=[5], mean=[7], variance=[variance])
    graph = compile_nodes(backend, CONV_NORM, feeds, constants, outputs, last_pass=Stage.BEFORE_ELEMENTWISE_FUSION)
    assert (get_operators(graph) == ["Conv"]) == is_folded
    if is_folded:
        _, weights, bias = graph.first_node.inputs
        np.testing.assert_allclose(weights.constant.ravel(), np.array([2, -4]) / 3**0.5, rtol=1e-6)
        np.testing.assert_allclose(bias.constant, [5 - 14 / 3**0.5], rtol=1e-6)
