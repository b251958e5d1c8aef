"""A Concat fused with a pointwise convolution."""

import numpy as np
import pytest

from tests.support.conv_graphs import make_weights
from tests.support.helpers import (
    check_against_onnxruntime,
    list_dispatched_shaders,
    make_node,
    make_random_array,
)


@pytest.mark.parametrize(
    ("widths", "is_fused"), [((8, 20), True), ((36, 4, 64, 7), True), ((6, 8), False), ((4, 4, 4, 4, 4), False)]
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
def test_pointwise_conv_reads_concat_inputs_without_a_copy(gpu_backend, rng, widths, is_fused, dtype, tolerance):
    indices = range(len(widths))
    nodes = [
        *(make_node("Conv", f"x w{index}", f"p{index}") for index in indices),
        make_node("Concat", " ".join(f"p{index}" for index in indices), "c", axis=1),
        make_node("Conv", "c w b", "s"),
        make_node("Relu", "s"),
    ]
    shapes = {f"w{index}": (widths[index], 4, 1, 1) for index in indices}
    constants = make_weights(rng, dtype, **shapes, w=(10, sum(widths), 1, 1), b=(10,))
    feeds = {"x": make_random_array(rng, (2, 4, 5, 7), dtype)}
    session = check_against_onnxruntime(gpu_backend, nodes, feeds, constants, tolerance=tolerance)
    assert ("strided/concat.comp" in list_dispatched_shaders(session, feeds)) != is_fused
