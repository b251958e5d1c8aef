"""Behaviour that the fused convolutions share."""

import pytest
from onnx import helper

from glbackend import GLBackendError, InferenceSession, SessionOptions
from tests.support.conv_graphs import make_pointwise_depthwise, make_squeeze_excitation, make_weights, select_schedule
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    force_tuning_choice,
    list_dispatched_shaders,
    make_model,
    make_random_array,
    run_onnxruntime,
)


def test_fused_convs_report_a_mismatched_input_shape(gpu_backend, rng):
    feeds = {"x": make_random_array(rng, (1, 9, 6, 6))}
    for nodes, constants in (make_pointwise_depthwise(rng, 8, 12, (3, 3)), make_squeeze_excitation(rng, 8, 4, 4)):
        session = InferenceSession(make_model(nodes, feeds, constants), backend=gpu_backend)
        with pytest.raises(GLBackendError, match=r"do not fit an input of shape \[1, 9,"):
            session.run(None, feeds)


def test_convs_stay_fused_with_float16_storage(gpu_backend, rng):
    first, constants = make_pointwise_depthwise(rng, 24, 48, (3, 3), pads=[1] * 4)
    second, gate_constants = make_squeeze_excitation(rng, 48, 32, 4)
    for gate_node in second:
        gate_node.input[:] = ["y" if name == "x" else f"gate {name}" for name in gate_node.input]
        gate_node.output[:] = [f"gate {name}" for name in gate_node.output]
    constants |= {f"gate {name}": value for name, value in gate_constants.items()} | make_weights(rng, w=(32, 48, 1, 1))
    feeds = {"x": make_random_array(rng, (1, 24, 9, 7))}
    model = make_model([*first, *second, helper.make_node("Conv", ["gate y", "w"], ["z"])], feeds, constants, ["z"])
    options = SessionOptions()
    options.precision = "fp16"
    session = InferenceSession(model, options, backend=gpu_backend)
    assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds), 3e-3)
    assert {"conv/pointwise_depthwise.comp", "conv/excite.comp"} <= set(list_dispatched_shaders(session, feeds))


def test_results_are_correct_beyond_the_grid_and_binding_limits(small_backend, rng):
    feeds = {"x": make_random_array(rng, (2, 22, 19, 13))}
    with force_tuning_choice(small_backend, "pointwise_depthwise_conv", select_schedule()):
        for nodes, constants in (
            make_pointwise_depthwise(rng, 22, 70, (3, 3)),
            make_squeeze_excitation(rng, 22, 60, 4),
        ):
            check_against_onnxruntime(small_backend, nodes, feeds, constants)
