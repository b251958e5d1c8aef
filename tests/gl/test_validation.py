"""The validation mode detects an injected error of each kind."""

import dataclasses

import numpy as np
import pytest

from glbackend import CheckError, Execution, GLBackend
from glbackend import functional as F
from glbackend.gl import api
from glbackend.gl.bindings import HazardTracker
from glbackend.gl.queue import Queue

COPY = "y_store(THREAD, x_load(THREAD));"


@pytest.fixture(scope="module", params=["software", "gpu", "buffer_textures"])
def checked_backend(request, backend):
    limits = {
        "software": request.param == "software",
        **({"max_buffer_bytes": 16} if request.param == "buffer_textures" else {}),
    }
    with GLBackend(dataclasses.replace(backend.device, **limits), checked=True) as checked_backend:
        yield checked_backend


class ShaderChain(Execution):
    """Runs each shader on the output of the previous one."""

    any_layout = True

    def __init__(self, backend, shaders, threads):
        super().__init__(backend)
        self.shaders, self.threads = shaders, threads

    def output_specs(self, inputs):
        return [inputs[0]]

    def onResize(self, inputs, outputs):
        tensors = [inputs[0], *(self.scratch(inputs[0].spec) for _ in self.shaders[1:]), outputs[0]]
        for shader, x, y in zip(self.shaders, tensors, tensors[1:], strict=False):
            self.dispatch(shader, reads={"x": x}, writes={"y": y}, params={"n": 300}, threads=self.threads)


@pytest.fixture
def run_shaders(checked_backend, tmp_path):
    def run_shaders(*bodies, dtype="f4", storage="buffer", threads=64):
        shaders = [tmp_path / f"step{len(list(tmp_path.iterdir())) + k}.comp" for k in range(len(bodies))]
        for shader, body in zip(shaders, bodies, strict=True):
            shader.write_text(f"void main() {{ {body} }}")
        x = checked_backend.tensor(np.arange(64).astype(dtype), storage)
        return F.execute(ShaderChain(checked_backend, shaders, threads), x)[0].numpy()

    return run_shaders


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_new_and_recycled_memory_is_poisoned(checked_backend, storage):
    assert np.isnan(checked_backend.empty(1000, "f4", storage).numpy()).all()
    ones = checked_backend.tensor(np.ones(1000, "f4"), storage)
    resource = ones.allocation.resource
    del ones
    recycled = checked_backend.empty(1000, "f4", storage)
    assert recycled.allocation.resource is resource and np.isnan(recycled.numpy()).all()


def test_reused_arena_range_is_poisoned(run_shaders):
    # The third result reuses the range of the first, which holds exactly the values that the shader fails to write.
    y = run_shaders(COPY, COPY, f"if (THREAD != 5) {COPY}", COPY)
    np.testing.assert_array_equal(y, np.where(np.arange(64) == 5, np.nan, np.arange(64)))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y_store(THREAD, x_load(THREAD + 1));", "thread 63 of .*step1.comp.* reads element 64 of x"),
        ("y_store(THREAD - 1, x_load(THREAD));", "thread 0 of .*step1.comp.* writes element -1 of y"),
    ],
)
def test_out_of_bounds_element_access_raises(run_shaders, body, message, dtype):
    with pytest.raises(CheckError, match=message):
        run_shaders(COPY, body, COPY, dtype=dtype)
    np.testing.assert_array_equal(run_shaders(COPY, dtype=dtype), np.arange(64))


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_out_of_bounds_vec4_access_raises(run_shaders, storage):
    with pytest.raises(CheckError, match="reads vec4 16 of x, which is outside its 256 bytes"):
        run_shaders("x_t4 unused = x_load4(THREAD + 1); y_store4(THREAD, x_t4(0));", storage=storage, threads=16)
    with pytest.raises(CheckError, match="writes vec4 16 of y"):
        run_shaders("y_store4(THREAD + 1, x_load4(THREAD));", storage=storage, threads=16)


def test_out_of_bounds_atomic_raises(run_shaders):
    with pytest.raises(CheckError, match="writes element 64 of y"):
        run_shaders("y_atomic_add(THREAD + 1, 1u);", dtype="u4")


def test_exceeding_the_drivers_loop_limit_raises(checked_backend, run_shaders):
    body = "float s = 0; for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) s += x_load(1); y_store(THREAD, s);"
    if checked_backend.device.loop_limit:
        with pytest.raises(CheckError, match="over 65,535 loop iterations"):
            run_shaders(body)
    else:
        assert (run_shaders(body) == 90_000).all()


def run_copies(backend, *copies):
    def body(recorder, tensors):
        for source, target in copies:
            recorder.copy(tensors[source], tensors[target])
        return []

    backend.call(object(), body, [backend.tensor(np.zeros(64, "f4")) for _ in range(3)])


@pytest.mark.parametrize(
    ("second_copy", "message"),
    [((1, 2), "reads what .* wrote"), ((2, 0), "writes what .* read"), ((2, 1), "writes what .* wrote")],
)
def test_missing_barrier_within_a_replay_raises(checked_backend, monkeypatch, second_copy, message):
    run_copies(checked_backend, (0, 1), second_copy)
    monkeypatch.setattr(HazardTracker, "record_accesses", lambda *_: False)
    run_copies(checked_backend, (0, 1), (0, 2))
    with pytest.raises(CheckError, match=message):
        run_copies(checked_backend, (0, 1), second_copy)


def test_missing_barrier_between_replays_raises(checked_backend, monkeypatch):
    y = F.abs(checked_backend.tensor(np.zeros(64, "f4")))
    monkeypatch.setattr(Queue, "prepare_dispatches", lambda *_: None)
    with pytest.raises(CheckError, match=r"reads what .* wrote, with no \w+ barrier"):
        F.neg(y)


def test_missing_barrier_before_a_download_raises(checked_backend, monkeypatch):
    y = F.abs(checked_backend.tensor(np.zeros(64, "f4")))
    monkeypatch.setattr(Queue, "prepare_dispatches", lambda *_: None)
    monkeypatch.setattr(Queue, "prepare_transfer", lambda *_: None)
    with pytest.raises(CheckError, match=r"(the host|a transfer) reads what .* wrote"):
        y.numpy()


def test_barrier_with_the_wrong_bits_raises(checked_backend, monkeypatch):
    y = F.abs(checked_backend.tensor(np.zeros(64, "f4"), "image"))
    monkeypatch.setattr(api, "IMAGE_ACCESS_BARRIER", api.MAPPED_BUFFER_BARRIER)
    with pytest.raises(CheckError, match="with no image barrier"):
        F.neg(y)


def test_aliased_read_only_and_written_operands_raise(checked_backend):
    with pytest.raises(CheckError, match="also has under another name"):
        run_copies(checked_backend, (0, 0))


def test_unchecked_backend_has_no_instrumentation(backend, monkeypatch):
    monkeypatch.delenv("GLBACKEND_CHECKED", raising=False)
    with GLBackend(backend.device) as unchecked:
        assert F.abs(unchecked.tensor(np.float32([-1]))).numpy() == 1
        assert unchecked.queue.validator is None and not any(
            "check_index" in text for text in unchecked.programs.get_sources()
        )
