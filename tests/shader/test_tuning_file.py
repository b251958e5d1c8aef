"""The tuning file's format, and the migration of version 1 files."""

import dataclasses
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from glbackend import GLBackend, InferenceSession, TensorSpec
from glbackend.executions.gemm.tiles import GemmProblem
from glbackend.shader import tuning
from glbackend.shader.tuning import Tuning, get_tuning_path, load_best_configs, save_best_configs, serialize_value
from tests.shader.tuning_v1_cases import (
    CASES,
    COMPUTE_UNIT_COUNT,
    DEVICE_FIELDS,
    Config,
    Strip,
    Tile,
    UserExecution,
    list_user_choices,
)
from tests.support.helpers import assert_matches, list_dispatched_shaders

(V1_PATH,) = (Path(__file__).parent / "data").glob("tuning-*.json")
V1_ENTRY_COUNT = len(CASES) + len(list_user_choices(TensorSpec(())))


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv(tuning.CACHE_DIRECTORY_VARIABLE, str(tmp_path))
    return tmp_path


@pytest.fixture(scope="module")
def v1_device(backend):
    return dataclasses.replace(backend.device, **DEVICE_FIELDS, compute_unit_count=COMPUTE_UNIT_COUNT)


@pytest.fixture(scope="module")
def v1_backend(v1_device):
    """A backend that was opened with only the version 1 file in its cache directory."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv(tuning.CACHE_DIRECTORY_VARIABLE, str(V1_PATH.parent))
        backend = GLBackend(v1_device)
    with backend:
        yield backend


def test_v1_file_is_unmodified():
    """A repository-wide rename must not edit the file, or the other tests would no longer cover real ones."""
    assert hashlib.sha256(V1_PATH.read_text().encode()).hexdigest()[:16] == "e37c89a44188e1a1"


@pytest.mark.parametrize("name", CASES)
def test_v1_entry_selects_the_non_default_kernel(v1_backend, monkeypatch, name):
    case = CASES[name]
    model, feeds = case.make_model()
    tuned = InferenceSession(model, backend=v1_backend)
    assert (case.shader in list_dispatched_shaders(tuned, feeds)) == case.is_dispatched
    actual = tuned.run(None, feeds)
    monkeypatch.setattr(v1_backend, "tuning", Tuning())
    default = InferenceSession(model, backend=v1_backend)
    assert (case.shader in list_dispatched_shaders(default, feeds)) != case.is_dispatched
    assert_matches(actual, default.run(None, feeds))


def test_v1_entries_of_a_user_execution_apply(v1_backend):
    execution, inputs = UserExecution(v1_backend), [v1_backend.empty((2, 3))]
    execution.onResize(inputs, execution.outputs_for(inputs))
    expected = [candidates[-1] for _, _, candidates in list_user_choices(inputs[0].spec)]
    assert list(map(repr, execution.chosen)) == list(map(repr, expected))


def test_saving_keeps_every_v1_entry_and_the_v1_file(v1_device, cache_directory):
    v1_path = Path(shutil.copy(V1_PATH, cache_directory))
    migrated = load_best_configs(v1_device)
    assert len(migrated) == V1_ENTRY_COUNT
    path = save_best_configs(v1_device, {"a": "1"})
    assert path != v1_path and v1_path.read_bytes() == V1_PATH.read_bytes()
    v1_path.unlink()
    assert load_best_configs(v1_device) == {**migrated, "a": "1"}


def test_later_tuning_overrides_and_removes_v1_entries(v1_device, cache_directory):
    save_best_configs(v1_device, {"a": "1"})
    shutil.copy(V1_PATH, cache_directory)
    expected = load_best_configs(v1_device)
    assert len(expected) == V1_ENTRY_COUNT + 1
    replaced, removed, *_ = expected
    save_best_configs(v1_device, {replaced: "2", removed: None})
    save_best_configs(v1_device, {})
    del expected[removed]
    assert load_best_configs(v1_device) == {**expected, replaced: "2"}


def test_built_in_entries_contain_no_field_names_or_shader_paths(v1_backend):
    entries = list(v1_backend.tuning.best_configs.items())[: len(CASES)]
    assert {name.split()[0] for name, _ in entries} == {
        "gemm", "depthwise_conv", "winograd", "pointwise_depthwise_conv", "concat_conv", "recurrent",
    }  # fmt: skip
    assert not [entry for entry in entries if "=" in str(entry) or ".glsl" in str(entry)]


def test_built_in_records_are_serialized_by_structure():
    key = (GemmProblem(1, 2, 3, 4), [TensorSpec((5,))], "a")
    assert serialize_value(key) == "(<1, 2, 3, 4>, [<(5,), dtype('float32'), 'buffer', 1, 0>], 'a')"


def test_distinct_values_serialize_differently():
    spec = TensorSpec((4,))
    values = [4, "4", 4.0, np.int64(4), (4,), [4], (), [], Tile(4), Strip(4), Config(4), spec, tuple(spec), list(spec)]
    assert len(set(map(serialize_value, values))) == len(values)


def test_entries_are_merged_and_separated_by_device_and_driver(backend):
    device = backend.device
    save_best_configs(device, {"a": "1", "b": "2", "c": "3"})
    path = save_best_configs(device, {"b": "4", "c": None, "d": "5"})
    assert load_best_configs(device) == {"a": "1", "b": "4", "d": "5"}
    assert list(path.parent.iterdir()) == [path]
    for change in ({"name": "another"}, {"driver": "newer"}, {"software": not device.software}):
        assert load_best_configs(dataclasses.replace(device, **change)) == {}


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda text: "",
        lambda text: text[:-9],
        lambda text: "[1, 2]",
        lambda text: "[" * 10**5,
        lambda text: "\udc80" + text,
        lambda text: text.replace(f'"version": {tuning.VERSION}', '"version": 0'),
        lambda text: json.dumps({**json.loads(text), "best_configs": ["a"]}),
        lambda text: json.dumps({**json.loads(text), "best_configs": {"a": [1]}}),
    ],
)
def test_corrupt_file_is_ignored_and_replaced(backend, corrupt):
    path = save_best_configs(backend.device, {"a": "1"})
    path.write_text(corrupt(path.read_text()), errors="surrogateescape")
    assert load_best_configs(backend.device) == {}
    save_best_configs(backend.device, {"b": "2"})
    assert load_best_configs(backend.device) == {"b": "2"}


def test_interrupted_write_preserves_the_previous_file(backend, monkeypatch):
    path = save_best_configs(backend.device, {"a": "1"})

    def write_partially(file, text):
        file.write_bytes(text[:20].encode())
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_text", write_partially)
    with pytest.raises(KeyboardInterrupt):
        save_best_configs(backend.device, {"b": "2"})
    assert load_best_configs(backend.device) == {"a": "1"}
    assert list(path.parent.iterdir()) == [path]


def test_default_path_is_in_the_user_cache_directory(backend, monkeypatch, tmp_path):
    monkeypatch.delenv(tuning.CACHE_DIRECTORY_VARIABLE)
    for variable in ("XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert get_tuning_path(backend.device).parent == tmp_path / "glbackend"
