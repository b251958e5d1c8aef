"""The schedules of the depthwise kernels."""

import pytest

from tests.support.conv_graphs import make_weights, select_schedule
from tests.support.helpers import (
    check_against_onnxruntime,
    force_tuning_choice,
    make_node,
    make_random_array,
)


@pytest.mark.parametrize("kernel", [(3, 3), (7, 5), (5,)])
@pytest.mark.parametrize("index", range(0, 11, 2))
def test_depthwise_schedules_match_onnxruntime(gpu_backend, rng, kernel, index):
    rank = len(kernel)
    conv = make_node("Conv", "x w b", "c", group=42, pads=[2] * 2 * rank, strides=[2, 1][-rank:])
    feeds = {"x": make_random_array(rng, (2, 42, *[13, 11][-rank:]))}
    with force_tuning_choice(gpu_backend, "depthwise_conv", select_schedule(index)):
        check_against_onnxruntime(
            gpu_backend, [conv, make_node("Relu", "c")], feeds, make_weights(rng, w=(42, 1, *kernel), b=(42,))
        )
