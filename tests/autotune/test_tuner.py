"""`glbackend tune`, with an operator whose candidates differ in dispatch count, and the tuning file."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from glbackend import GLBackend, InferenceSession, UnsupportedError
from glbackend.autotune.trials import Trial
from glbackend.autotune.tuner import tune_model
from glbackend.cli import main, sessions
from glbackend.executions.elementwise import expression
from glbackend.executions.elementwise.elementwise import apply_expression
from glbackend.ops.registry import OP_DEFS, OpDef
from glbackend.shader import tuning
from glbackend.shader.tuning import save_best_configs
from tests.support.helpers import (
    assert_matches,
    count_dispatches,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)

(X,) = expression.make_inputs(1)


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path, monkeypatch):
    monkeypatch.setenv(tuning.CACHE_DIRECTORY_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_tune(capsys):
    def run(*options):
        assert main(["tune", "model.onnx", "--seconds", "0.01", "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def fake_timings(monkeypatch):
    """Every dispatch takes a second, so that no test depends on a clock."""
    profile_run = Trial.profile_run
    monkeypatch.setattr(
        Trial, "profile_run", lambda trial, by_node: [(dispatch, 1.0) for dispatch, _ in profile_run(trial, False)]
    )
    monkeypatch.setattr(Trial, "get_run_seconds", lambda trial: len(profile_run(trial, False)))


@pytest.fixture
def register_neg(monkeypatch, fake_timings, rng):
    """Registers Neg with the given `lower` function, saves a model with two Neg nodes, and returns its feeds."""

    def register(lower):
        monkeypatch.setitem(OP_DEFS, "Neg", OpDef("Neg", lower=lower))
        feeds = {"x": make_random_array(rng, (40, 30))}
        nodes = [make_node("Neg", "x", "n"), make_node("Transpose", "n", "t"), make_node("Neg", "t")]
        onnx.save(make_model(nodes, feeds), "model.onnx")
        return feeds

    return register


def negate_repeatedly(recorder, x, repeat_count):
    for _ in range(repeat_count):
        x = apply_expression(recorder, x, expression=-X)
    return x


def count_new_session_dispatches(feeds):
    with GLBackend() as new_backend:
        session = InferenceSession("model.onnx", backend=new_backend)
        np.testing.assert_array_equal(session.run(None, feeds)[0], feeds["x"].T)
        return count_dispatches(session, feeds) - 1  # excludes the Transpose


def test_new_sessions_use_the_fastest_valid_candidate(run_tune, register_neg, tmp_path):
    (tmp_path / "no_op.comp").write_text("void main() {}")
    (tmp_path / "broken.comp").write_text("void main() { nonsense; }")

    def lower_neg(recorder, x):
        candidate = recorder.choose("neg", x.shape, [7, 2, "no_op", "broken", "unsupported", 3, 5])
        if candidate == "unsupported":
            raise UnsupportedError("unsupported candidate")
        if isinstance(candidate, str):
            y = recorder.scratch(x.spec)
            recorder.dispatch(tmp_path / f"{candidate}.comp", writes={"y": y}, threads=1)
            return y
        return negate_repeatedly(recorder, x, candidate)

    feeds = register_neg(lower_neg)
    assert count_new_session_dispatches(feeds) == 14
    report = run_tune("--shape", "40,30")
    assert [task["winners"] for task in report["sites"]] == [{"neg (40, 30)": "3"}, {"neg (30, 40)": "3"}]
    assert {candidate for row in report["rejected"] for candidate in row["choices"].values()} == {
        "2",
        "'no_op'",
        "'broken'",
        "'unsupported'",
    }
    assert count_new_session_dispatches(feeds) == 6
    run_tune("--shape", "40,30", "--candidates", "1")  # removes the saved configurations
    assert count_new_session_dispatches(feeds) == 14


def test_tune_model_runs_without_the_command_line(backend, register_neg):
    feeds = register_neg(lambda recorder, x: negate_repeatedly(recorder, x, recorder.choose("neg", 0, [3, 1])))
    result = tune_model(InferenceSession("model.onnx", backend=backend), feeds, max_candidates=2, seconds=0.01)
    (task,) = result.tasks
    assert (task.node_names, task.best_configs) == (["Neg", "Neg"], {"neg 0": "1"})
    assert (task.default_seconds, task.tuned_seconds) == (6, 2)
    assert result.path == tuning.get_tuning_path(backend.device)
    assert count_new_session_dispatches(feeds) == 2


def test_nested_and_independent_choices_are_combined(run_tune, register_neg):
    def lower_neg(recorder, x):
        candidate = recorder.choose("algorithm", 0, ["default", "other"])
        x = negate_repeatedly(recorder, x, recorder.choose(candidate, 0, [5, 3] if candidate == "default" else [7, 1]))
        return negate_repeatedly(recorder, x, recorder.choose("epilogue", 0, [4, 2, 6]))

    feeds = register_neg(lower_neg)
    (task,) = run_tune()["sites"]
    assert task["winners"] == {"algorithm 0": "'other'", "other 0": "1", "epilogue 0": "2"}
    assert count_new_session_dispatches(feeds) == 6


def test_configs_that_slow_a_whole_run_are_not_saved(run_tune, register_neg, monkeypatch):
    feeds = register_neg(lambda recorder, x: negate_repeatedly(recorder, x, recorder.choose("neg", 0, [3, 1])))
    monkeypatch.setattr(Trial, "get_run_seconds", lambda trial: 1 + len(trial.configs))
    run_tune()
    assert count_new_session_dispatches(feeds) == 6


def test_config_outside_the_search_space_is_ignored(backend, register_neg):
    feeds = register_neg(lambda recorder, x: negate_repeatedly(recorder, x, recorder.choose("neg", x.shape, [3, 1])))
    save_best_configs(backend.device, {"neg (40, 30)": "5", "neg (30, 40)": "1"})
    assert count_new_session_dispatches(feeds) == 4


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_tuned_convolutions_match_onnxruntime(any_backend, run_tune, rng, monkeypatch, precision):
    monkeypatch.setattr(sessions, "GLBackend", lambda _: any_backend)
    feeds = {"x": make_random_array(rng, (1, 8, 12, 12))}
    nodes = [make_node("Conv", "x w", "c"), make_node("Relu", "c", "r"), make_node("Conv", "r w")]
    model = make_model(nodes, feeds, {"w": make_random_array(rng, (8, 8, 1, 1))})
    onnx.save(model, "model.onnx")
    report = run_tune("--shape", "1,8,12,12", "--candidates", "2", "--precision", precision)
    assert not report["rejected"]
    assert report["sites"] and all(task["candidates"] >= 2 for task in report["sites"])
    assert not any_backend.tuning.best_configs and any_backend.tuning.search_spaces is None
    with GLBackend(any_backend.device) as new_backend:
        assert new_backend.tuning.best_configs == {
            name: x for task in report["sites"] for name, x in task["winners"].items()
        }
        session = InferenceSession(model, backend=new_backend, precision=precision)
        assert_matches(session.run(None, feeds), run_onnxruntime(model, feeds), 2e-3 if precision == "fp16" else 1e-5)


def test_profile_by_node_has_one_timing_per_node(backend, register_neg):
    feeds = register_neg(lambda recorder, x: negate_repeatedly(recorder, x, 3))
    session = InferenceSession("model.onnx", backend=backend)
    with backend.profile(by_node=True) as timings:
        session.run(None, feeds)
    assert [dispatch.label for dispatch, _ in timings] == ["Neg", "Transpose", "Neg"]
    assert all(seconds > 0 for _, seconds in timings)


def test_model_without_choices_is_accepted(capsys):
    onnx.save(make_model([make_node("Abs", "x")], {"x": np.ones(3, np.float32)}), "model.onnx")
    assert main(["tune", "model.onnx", "--seconds", "0.01"]) == 0
    assert "tuning-" in capsys.readouterr().out


def test_unwritable_cache_directory_is_reported(capsys):
    onnx.save(make_model([make_node("Abs", "x")], {"x": np.ones(3, np.float32)}), "model.onnx")
    Path("cache").write_text("a file")
    assert main(["tune", "model.onnx"]) == 2
    assert "cache" in capsys.readouterr().err.splitlines()[-1]
