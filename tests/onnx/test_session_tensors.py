import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from glbackend import (
    GLBackend,
    GLBackendError,
    InferenceSession,
    InvalidArgumentError,
    UnsupportedError,
    default_backend,
    set_default_backend,
)
from tests.support.helpers import (
    assert_matches,
    assert_same_bits,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)

X = np.arange(2048, dtype=np.float32).reshape(2, 1024)


def make_doubling_model():
    return make_model([make_node("Add", "x x")], {"x": X})


@pytest.fixture
def doubling_session(any_backend):
    return InferenceSession(make_doubling_model(), backend=any_backend)


def test_tensor_results_are_copied_only_to_avoid_aliasing(backend):
    x = backend.tensor(np.arange(-3, 3, dtype=np.float32))
    nodes = [make_node("Relu", "x"), make_node("Identity", "y", "again"), make_node("Identity", "x", "fed")]
    session = InferenceSession(make_model(nodes, {"x": x}, outputs=["y", "again", "fed"]), backend=backend)
    with backend.profile() as timings:
        results = session.run(None, {"x": x}, as_tensors=True)
    assert len(timings) == 3  # Relu, and a copy for each of the other two
    assert len({y.allocation for y in (x, *results, *session.run(None, {"x": x}, as_tensors=True))}) == 7


def test_models_chain_on_the_device(backend, rng, monkeypatch):
    feeds = {"x": make_random_array(rng, (1, 3, 6, 6))}
    model = make_model([make_node("Conv", "x w")], feeds, {"w": make_random_array(rng, (3, 3, 1, 1))})
    expected = run_onnxruntime(model, {"x": run_onnxruntime(model, feeds)[0]})
    session, x = InferenceSession(model, backend=backend), backend.tensor(feeds["x"], "image")
    with monkeypatch.context() as patch:
        patch.setattr(backend, "transfers", None)
        (y,) = session.run(None, {"x": x}, as_tensors=True)
        (z,) = session.run(None, {"x": y}, as_tensors=True)
    assert z.spec.is_contiguous
    assert_matches([z.numpy()], expected)


@pytest.mark.parametrize("as_tensors", [False, True])
@pytest.mark.parametrize("fed_tensor", [False, True])
def test_results_are_owned_by_the_caller(backend, as_tensors, fed_tensor):
    nodes = [
        make_node("Identity", "x", "feed"),
        make_node("Identity", "c", "constant"),
        make_node("Shape", "x", "shape"),
        make_node("ConstantOfShape", "shape", "derived"),
        make_node("Neg", "x", "first"),
        make_node("Neg", "x", "twin"),
    ]
    model = make_model(nodes, {"x": X}, {"c": X + 1}, ["feed", "constant", "shape", "derived", "first", "twin"])
    session, expected = InferenceSession(model, backend=backend), run_onnxruntime(model, {"x": X})
    x = backend.tensor(X) if fed_tensor else X.copy()

    def read_results(results):
        return backend.read(results) if as_tensors else results

    def overwrite_value(value):
        value.fill(7) if isinstance(value, np.ndarray) else value.write(np.full(value.shape, 7, value.dtype))

    kept, overwritten = (session.run(None, {"x": x}, as_tensors=as_tensors) for _ in range(2))
    for result, expected_result in zip(overwritten, expected, strict=True):
        assert_matches(read_results([result]), [expected_result], 0)
        overwrite_value(result)
    assert_matches(session.run(None, {"x": x}), expected, 0)
    overwrite_value(x)
    session.run(None, {"x": x}, as_tensors=as_tensors)
    assert_matches(read_results(kept), expected, 0)


def test_out_tensors_are_updated_simultaneously(any_backend):
    nodes = [make_node("Identity", "b", "next_a"), make_node("Add", "a b", "next_b"), make_node("Identity", "a", "old")]
    model = make_model(nodes, {"a": X, "b": X}, outputs=["next_b", "next_a", "old"])
    session, a, b = InferenceSession(model, backend=any_backend), any_backend.tensor(0 * X), any_backend.tensor(X)
    for fibonacci in (0, 1, 1, 2, 3, 5):
        old, same = session.run(["old", "next_a"], {"a": a, "b": b}, out={"next_b": b, "next_a": a})
        assert same is a
        assert_same_bits(old, fibonacci * X)


def test_tensor_feed_may_determine_a_shape(backend):
    feeds = {"x": X, "shape": np.array([4, 512])}
    session = InferenceSession(make_model([make_node("Reshape", "x shape")], feeds), backend=backend)
    shape = backend.tensor(feeds["shape"])
    for sizes in ([4, 512], [8, 256]):
        shape.write(np.array(sizes))
        assert_same_bits(session.run(None, {"x": X, "shape": shape})[0], X.reshape(sizes))


def test_invalid_tensors_leave_targets_unchanged(backend, other_backend):
    model = make_model([make_node("Neg", "x"), make_node("Abs", "x", "z")], {"x": X}, outputs="yz")
    session, y = InferenceSession(model, backend=backend), backend.tensor(X)
    for message, feed, out in [
        ("another backend", other_backend.tensor(X), None),
        ("was given int32", backend.empty(X.shape, np.int32), None),
        ("keys from", X, {"w": y}),
        ("keys from", X, [y]),
        ("not ndarray", X, {"y": X}),
        ("same tensor", X, {"y": y, "z": y}),
        ("output 'z' is float32", X, {"y": y, "z": backend.empty(3)}),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            session.run(None, {"x": feed}, out=out)
    assert_same_bits(y.numpy(), X)


def test_submitted_runs_can_be_collected_in_any_order(doubling_session):
    feed, pending = X.copy(), []
    for _ in range(300):
        pending.append(doubling_session.submit(None, {"x": feed}))
        feed += 1
    for step in (299, 0, 150, 299):
        assert_same_bits(pending[step].result()[0], 2 * (X + step))
    assert all(each.done() for each in pending)


def test_submitted_runs_and_reads_keep_their_order(doubling_session):
    backend = doubling_session.backend
    state = backend.tensor(X)
    first = doubling_session.submit(None, {"x": state}, out={"y": state})
    snapshot = backend.read_async([state])
    second = doubling_session.submit(None, {"x": state}, as_tensors=True)
    state.write(0 * X)
    assert_same_bits(second.result(timeout=60)[0].numpy(), 4 * X)
    assert_same_bits(snapshot.result()[0], 2 * X)
    assert first.result()[0] is state


def test_result_is_available_after_a_timeout(gpu_backend, monkeypatch):
    pending = gpu_backend.read_async([gpu_backend.tensor(X)])
    with monkeypatch.context() as patch:
        patch.setattr(gpu_backend.context.gl, "ClientWaitSync", lambda *_: 0x911B)
        assert not pending.done()
        with pytest.raises(TimeoutError):
            pending.result(timeout=0)
    assert_same_bits(pending.result()[0], X)


def test_eight_threads_share_a_session(doubling_session):
    def run_thread(thread):
        for step in range(125):
            x = np.full((1 + thread, 64 + step % 3), 1000 * thread + step, np.float32)
            if step % 2:
                (y,) = doubling_session.run(None, {"x": x})
            else:
                (y,) = doubling_session.submit(None, {"x": doubling_session.backend.tensor(x)}).result()
            assert_same_bits(y, 2 * x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run_thread, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_calls_raise_after_a_fork(backend):
    session, x = InferenceSession(make_doubling_model(), backend=backend), backend.tensor(X)

    def run_child():
        for call in (lambda: session.run(None, {"x": X}), x.numpy, GLBackend, GLBackend.devices, default_backend):
            with pytest.raises(GLBackendError, match="spawn"):
                call()
        backend.close()

    process = multiprocessing.get_context("fork").Process(target=run_child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0
    assert_same_bits(session.run(None, {"x": x})[0], 2 * X)


def test_session_from_a_file_can_be_pickled(backend, other_backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(make_doubling_model(), "model.onnx")
    data = pickle.dumps(InferenceSession("model.onnx", backend=backend))
    monkeypatch.undo()
    set_default_backend(other_backend)
    try:
        copy = pickle.loads(data)
    finally:
        set_default_backend(None)
    assert copy.backend is other_backend
    assert_same_bits(copy.run(None, {"x": X})[0], 2 * X)
    for unpicklable in (InferenceSession(make_doubling_model(), backend=backend), backend, backend.tensor(X)):
        with pytest.raises(UnsupportedError, match="pickled"):
            pickle.dumps(unpicklable)


def test_device_error_is_raised_by_the_run_that_caused_it(any_backend):
    feeds = {"x": X, "i": np.array([1])}
    session = InferenceSession(make_model([make_node("Gather", "x i")], feeds), backend=any_backend)
    before, bad, after = (session.submit(None, {"x": X, "i": np.array([i])}) for i in (1, 2, 0))
    assert_same_bits(after.result()[0], X[:1])
    for _ in range(2):
        with pytest.raises(InvalidArgumentError, match="index 2 is out of range"):
            bad.result()
    assert_same_bits(before.result()[0], X[1:])
    (y,) = session.run(None, {"x": X, "i": np.array([-3])}, as_tensors=True)
    with pytest.raises(InvalidArgumentError, match="index -3"):
        y.numpy()
