"""Many runs, many sessions, large graphs and Ctrl-C."""

import gc
import itertools

import numpy as np
import pytest

from glbackend import GLBackend, InferenceSession
from tests.support.helpers import (
    assert_matches,
    assert_same_bits,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)
from tests.support.interrupts import count_calls


@pytest.fixture
def isolated_backend(any_backend):
    with GLBackend(any_backend.device, checked=False) as backend:
        yield backend


def build_network(rng):
    nodes = [
        make_node("Conv", "x w", "a", pads=[1, 1]),
        make_node("Relu", "a", "b"),
        make_node("Transpose", "b", "c", perm=[0, 2, 1]),
        make_node("MatMul", "b c", "d"),
        make_node("Softmax", "d", "e"),
        make_node("Gather", "e order", "f", axis=1),
        make_node("Add", "f z"),
    ]
    return make_model(nodes, make_feeds(rng, 1), {"w": make_random_array(rng, (4, 4, 3)) / 9, "order": [3, 0]})


def make_feeds(rng, length):
    return {"x": make_random_array(rng, (1, 4, length)), "z": make_random_array(rng, (2, 4))}


def measure_resource_usage(backend):
    """Return the GL object count, the allocated device bytes and the Python object count."""
    backend.finish()
    gc.collect()
    with backend.context:
        backend.pool.trim()
    return np.array([len(backend.context.objects), backend.pool.allocated_bytes, len(gc.get_objects())])


def test_changing_shapes_do_not_leak_and_are_deterministic(isolated_backend, rng):
    session = InferenceSession(build_network(rng), backend=isolated_backend)
    feeds = [make_feeds(rng, length) for length in range(1, 41)]  # more shapes than the plan cache holds
    first_results = [session.run(None, feed)[0] for feed in feeds]
    usage = []
    for _ in range(8):
        for feed, expected in zip(feeds, first_results, strict=True):
            assert_same_bits(session.run(None, feed)[0], expected)
        usage.append(measure_resource_usage(isolated_backend))
    assert (usage[-1] - usage[2] <= [0, 0, 50]).all()


def test_growing_sizes_do_not_accumulate_idle_buffers(isolated_backend):
    object_counts = []
    for length in range(1, 6001):
        isolated_backend.empty((length, 16))
        if length % 1500 == 0:
            object_counts.append(len(isolated_backend.context.objects))
    assert max(object_counts) == object_counts[0]


def test_sessions_do_not_leak(isolated_backend, rng):
    model, feeds = build_network(rng), make_feeds(rng, 9)
    usage = []
    for count in (2, 50):
        for _ in range(count):
            InferenceSession(model, backend=isolated_backend).run(None, feeds)
        usage.append(measure_resource_usage(isolated_backend))
    assert (usage[1] - usage[0] <= [0, 0, 50]).all()


def make_node_chain(count):
    layers = itertools.cycle([("MatMul", "{0} w"), ("Add", "{0} {1}"), ("Sigmoid", "{0}"), ("Softmax", "{0}")])
    pairs = zip(range(count), layers, strict=False)
    return [make_node(op, inputs.format(f"v{k}", f"v{k - 1}"), f"v{k + 1}") for k, (op, inputs) in pairs]


def test_call_count_grows_linearly_with_the_node_count(unchecked_backend):
    feeds = {"v0": np.ones((2, 4), np.float32)}

    def count_load_and_run_calls(count):
        model = make_model(make_node_chain(count), feeds, {"w": np.eye(4, dtype=np.float32)}, [f"v{count}"])
        return count_calls(lambda: InferenceSession(model, backend=unchecked_backend).run(None, feeds))

    count_load_and_run_calls(8)
    assert count_load_and_run_calls(2000) < 10 * count_load_and_run_calls(200)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # from interrupted finalizers
@pytest.mark.parametrize("planning", [False, True], ids=["replaying", "planning"])
def test_keyboard_interrupt_at_any_call_does_not_corrupt_later_runs(isolated_backend, rng, planning):
    model, tensor_feeds, array_feeds = build_network(rng), make_feeds(rng, 3), make_feeds(rng, 200 if planning else 3)
    tensors = {name: isolated_backend.tensor(array) for name, array in tensor_feeds.items()}
    expected = [run_onnxruntime(model, feeds) for feeds in (tensor_feeds, array_feeds)]
    session = InferenceSession(model, backend=isolated_backend)
    session.run(None, array_feeds)
    for call_index in itertools.count(1, 23 if planning else 1):
        if planning:
            session = InferenceSession(model, backend=isolated_backend)
        session.run(None, tensors)
        if count_calls(lambda session=session: session.run(None, array_feeds), call_index) < call_index:
            break
        assert_matches(session.run(None, tensors), expected[0])
        assert_matches(session.run(None, array_feeds), expected[1])
    assert call_index > 100
