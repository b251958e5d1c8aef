"""A pointwise convolution fused with a depthwise one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.conv_graphs import make_pointwise_depthwise, select_schedule
from tests.support.helpers import (
    check_against_onnxruntime,
    force_tuning_choice,
    list_dispatched_shaders,
    make_random_array,
)


@settings(max_examples=20)
@given(st.data())
def test_fused_pair_matches_onnxruntime_for_any_geometry_and_schedule(gpu_backend, data):
    rng, rank = np.random.default_rng(1), data.draw(st.sampled_from([2, 2, 1]))

    def draw_per_axis(low, high):
        return data.draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    inputs, channels = data.draw(st.integers(1, 70)), data.draw(st.integers(2, 50))
    geometry = {
        "strides": draw_per_axis(1, 3),
        "dilations": draw_per_axis(1, 2),
        "pads": draw_per_axis(0, 3) + draw_per_axis(0, 3),
    }
    nodes, constants = make_pointwise_depthwise(
        rng, inputs, channels, draw_per_axis(1, 4), data.draw(st.booleans()), **geometry
    )
    feeds = {"x": make_random_array(rng, (2, inputs, *draw_per_axis(7, 40)))}
    with force_tuning_choice(gpu_backend, "pointwise_depthwise_conv", select_schedule(data.draw(st.integers(0, 40)))):
        session = check_against_onnxruntime(gpu_backend, nodes, feeds, constants)
    assert "conv/pointwise_depthwise.comp" in list_dispatched_shaders(session, feeds)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
def test_pair_is_fused_by_default_on_gpus(any_backend, rng, dtype, tolerance):
    nodes, constants = make_pointwise_depthwise(rng, 22, 38, (5, 5), dtype=dtype, auto_pad="SAME_UPPER")
    feeds = {"x": make_random_array(rng, (1, 22, 9, 7), dtype)}
    feeds["x"][0, 21, 3, 3] = np.inf
    session = check_against_onnxruntime(any_backend, nodes, feeds, constants, tolerance=tolerance)
    assert ("conv/pointwise_depthwise.comp" in list_dispatched_shaders(session, feeds)) != any_backend.device.software
