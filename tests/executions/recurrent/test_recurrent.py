from types import SimpleNamespace

import numpy as np
import pytest

from glbackend import GLBackendError, InferenceSession
from glbackend.executions.recurrent.cell import RecurrentCell
from glbackend.executions.recurrent.strategies import FUSED_STEPS, PERSISTENT, UNFUSED_STEPS, rank_strategies
from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    count_dispatches,
    force_tuning_choice,
    list_dispatched_shaders,
    make_model,
    make_node,
    run_onnxruntime,
)

GATE_COUNTS = {"RNN": 1, "GRU": 3, "LSTM": 4}


def make_layer(rng, op, optional_inputs="", steps=5, batch=3, hidden=8, **attributes):
    """Return nodes, feeds, constants and outputs. `optional_inputs` has a letter for each that is present."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = GATE_COUNTS[op] * hidden
    shapes = {
        "x": (steps, batch, 6), "w": (directions, rows, 6), "r": (directions, rows, hidden),
        "b": (directions, 2 * rows), "p": (directions, 3 * hidden),
        "h": (directions, batch, hidden), "c": (directions, batch, hidden),
    }  # fmt: skip
    arrays = {name: rng.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}
    arrays["r"] /= hidden**0.5
    arrays["n"] = np.resize(np.array([steps, 2, 0], np.int32), batch)
    names = [name if name in "xwr" + optional_inputs else "_" for name in "xwrbnhcp"[: 8 if op == "LSTM" else 6]]
    outputs = ("y", "y_h", "y_c")[: 3 if op == "LSTM" else 2]
    feeds, constants = ({name: arrays[name] for name in names if name in kind} for kind in ("xnhc", "wrbp"))
    return (
        [make_node(op, " ".join(names), " ".join(outputs), hidden_size=hidden, **attributes)],
        feeds,
        constants,
        outputs,
    )


CASES = {
    "minimal RNN": ("RNN", "", {}),
    "full RNN": ("RNN", "bnh", {"direction": "bidirectional", "activations": ["Relu", "Softsign"], "hidden": 5}),
    "GRU": ("GRU", "bnh", {"direction": "bidirectional", "hidden": 11}),
    "GRU, linear before reset": ("GRU", "bh", {"direction": "reverse", "linear_before_reset": 1, "clip": 0.7}),
    "LSTM": ("LSTM", "bhc", {"hidden": 128, "batch": 1}),
    "full LSTM": ("LSTM", "bnhcp", {"direction": "bidirectional", "hidden": 19, "clip": 0.9}),
    "coupled LSTM": ("LSTM", "b", {"input_forget": 1}),
    "activations": (
        "LSTM",
        "b",
        {
            "direction": "bidirectional",
            "activations": ["HardSigmoid", "LeakyRelu", "ScaledTanh", "Affine", "Elu", "Softplus"],
            "activation_alpha": [0.3, 0.1, 1.5, 0.2, 0.8],
            "activation_beta": [0.4, 0.6, 0.3],
        },
    ),
    "too large for a workgroup": ("LSTM", "bhc", {"hidden": 530, "steps": 2}),
    "long": ("RNN", "", {"steps": 2500, "batch": 1}),
}


@pytest.mark.parametrize("case", CASES)
def test_recurrent_layer_matches_onnxruntime(any_backend, rng, case):
    op, optional_inputs, attributes = CASES[case]
    check_against_onnxruntime(any_backend, *make_layer(rng, op, optional_inputs, **attributes))


@pytest.mark.parametrize("case", ["full RNN", "GRU", "GRU, linear before reset", "full LSTM"])
@pytest.mark.parametrize(("strategy", "shader"), [(FUSED_STEPS, "fused_step"), (UNFUSED_STEPS, "step")])
def test_stepwise_strategies_match_onnxruntime(gpu_backend, rng, case, strategy, shader):
    op, optional_inputs, attributes = CASES[case]
    nodes, feeds, *rest = make_layer(rng, op, optional_inputs, batch=6, **attributes)
    with force_tuning_choice(gpu_backend, "recurrent", lambda candidates: strategy):
        session = check_against_onnxruntime(gpu_backend, nodes, feeds, *rest)
    assert f"recurrent/{shader}.comp" in list_dispatched_shaders(session, feeds)


def test_lstm_runs_with_few_buffer_bindings(small_backend, rng):
    check_against_onnxruntime(small_backend, *make_layer(rng, "LSTM", "bnhcp"))


def test_gru_supports_batch_first_and_weights_as_inputs(any_backend, rng):
    nodes, feeds, constants, outputs = make_layer(rng, "GRU", "bnh", direction="bidirectional", hidden=11)
    y, y_h = run_onnxruntime(make_model(nodes, feeds, constants, outputs), feeds)
    nodes, *_ = make_layer(rng, "GRU", "bnh", direction="bidirectional", hidden=11, layout=1)
    feeds |= constants | {name: feeds[name].swapaxes(0, 1) for name in "xh"}
    session = InferenceSession(make_model(nodes, feeds, outputs=outputs), backend=any_backend)
    assert_matches(session.run(None, feeds), [y.transpose(2, 0, 1, 3), y_h.swapaxes(0, 1)])


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2e-3), ("float64", 1e-14)])
def test_rnn_supports_other_dtypes(any_backend, rng, dtype, tolerance):
    nodes, feeds, constants, outputs = make_layer(rng, "RNN", activations=["Relu"])
    x, w, r = (array.astype(dtype) for array in (feeds["x"], constants["w"], constants["r"]))
    states = [np.zeros((3, 8))]
    for row in x.astype(np.float64):
        states.append(np.maximum(row @ w[0].T + states[-1] @ r[0].T, 0))
    session = InferenceSession(make_model(nodes, {"x": x}, {"w": w, "r": r}, outputs), backend=any_backend)
    expected = np.array(states[1:], dtype)[:, None]
    assert_matches(session.run(None, {"x": x}), [expected, expected[-1]], tolerance)


@pytest.mark.parametrize(("steps", "batch"), [(0, 3), (5, 0)])
def test_rnn_supports_empty_inputs(any_backend, rng, steps, batch):
    nodes, feeds, constants, outputs = make_layer(rng, "RNN", steps=steps, batch=batch)
    session = InferenceSession(make_model(nodes, feeds, constants, outputs), backend=any_backend)
    expected = [np.zeros((steps, 1, batch, 8), np.float32), np.zeros((1, batch, 8), np.float32)]
    assert_matches(session.run(None, feeds), expected)


def test_small_lstm_runs_as_a_persistent_kernel_on_a_gpu(any_backend, rng):
    nodes, feeds, constants, outputs = make_layer(rng, "LSTM", "bhc", hidden=128, batch=1)
    session = InferenceSession(make_model(nodes, feeds, constants, outputs), backend=any_backend)
    assert count_dispatches(session, feeds) == (3 + 2 * 5 if any_backend.device.software else 2)


@pytest.mark.parametrize(
    ("attributes", "changed_shapes", "message"),
    [
        ({"direction": "up"}, {}, "direction must be forward"),
        ({"activations": ["Tanh"]}, {}, "must list 2 names"),
        ({"activations": ["Tanh", "Gelu"]}, {}, "unknown name 'Gelu'"),
        ({}, {"h": (1, 2, 8)}, r"initial_h must be float32\[1, 3, 8\]"),
        ({}, {"r": (1, 32, 8)}, r"R of shape \[1, 32, 8\]"),
        ({}, {"w": (1, 32, 6)}, "X, W and R do not fit"),
    ],
)
def test_gru_rejects_invalid_arguments(backend, rng, attributes, changed_shapes, message):
    nodes, feeds, constants, outputs = make_layer(rng, "GRU", "h", **attributes)
    feeds |= constants | {name: np.zeros(shape, np.float32) for name, shape in changed_shapes.items()}
    with pytest.raises(GLBackendError, match=message):
        InferenceSession(make_model(nodes, feeds, outputs=outputs), backend=backend).run(None, feeds)


@pytest.mark.parametrize(
    ("stage_gates", "direction_count", "batch_size", "hidden_size", "expected"),
    [
        ((4,), 1, 1, 128, PERSISTENT),
        ((2, 1), 1, 1, 256, PERSISTENT),
        ((4,), 1, 128, 192, PERSISTENT),
        ((3,), 1, 1, 256, FUSED_STEPS),
        ((4,), 2, 3, 320, FUSED_STEPS),
        ((4,), 1, 32, 256, FUSED_STEPS),
        ((4,), 1, 16, 1024, UNFUSED_STEPS),
        ((4,), 1, 1, 2048, UNFUSED_STEPS),
    ],
)
def test_default_strategy_follows_the_layer_size(stage_gates, direction_count, batch_size, hidden_size, expected):
    cell = RecurrentCell(stage_gates, 1, direction_count, False, False, None)
    device, strategies = SimpleNamespace(compute_unit_count=132), {PERSISTENT, FUSED_STEPS, UNFUSED_STEPS}
    ranked = rank_strategies(strategies, device, cell, batch_size, 4 * cell.gate_count * hidden_size**2)
    assert (ranked[0], set(ranked)) == (expected, strategies)
