"""Small calls are deferred to the next context scope, with no observable effect."""

import threading

import numpy as np
import pytest

from glbackend import GLBackend, GLBackendError, InvalidArgumentError
from glbackend import functional as F
from tests.support.application import open_application
from tests.support.interrupts import interrupt_at_each_call, run_on_new_thread


@pytest.fixture
def backend():
    with GLBackend(checked=False) as backend:
        yield backend


def call_after_warm_up(function, *tensors):
    """Call `function` once its plan is built and the pool has an idle buffer for its result."""
    function(*tensors), function(*tensors)
    with tensors[0].backend.context:
        pass
    return function(*tensors)


@pytest.mark.parametrize("compiled", [False, True])
def test_most_small_calls_do_not_enter_the_context_scope(backend, monkeypatch, compiled):
    scope_entries, take = [], backend.context._make_current
    step = backend.compile(lambda y: y + 1) if compiled else lambda y: y + 1
    y = step(backend.tensor(np.float32([-1, 0])))
    monkeypatch.setattr(
        backend.context,
        "_make_current",
        lambda undo, is_nested: (take(undo, is_nested), scope_entries.append(bool(undo))),
    )
    for _ in range(200):
        y = step(y)
    assert 0 < sum(scope_entries) < 20  # a nested block has nothing to undo
    assert y.numpy().tolist() == [200, 201]


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_random_calls_writes_and_trims_match_numpy(backend, rng, storage):
    steps = [
        (F.neg, np.negative),
        (backend.compile(lambda x: F.min(x, axis=0) % 5 - x), lambda x: x.min(0) % 5 - x),
        (lambda x: F.permute(x, (1, 0)), np.transpose),
        (lambda x: x - F.max(x, axis=1, keepdims=True), lambda x: x - x.max(1, keepdims=True)),
    ]
    arrays = [rng.integers(-9, 9, (6, 6), np.int32) for _ in range(4)]
    tensors = [backend.tensor(array, storage) for array in arrays]
    for _ in range(600):
        (source, target), choice = rng.integers(4, size=2), rng.integers(40)
        if choice == 0:
            np.testing.assert_array_equal(tensors[source].numpy(), arrays[source])
        elif choice == 1:
            with backend.context:
                backend.pool.trim()
        elif choice < 5:
            arrays[target] = rng.integers(-9, 9, (6, 6), np.int32)
            tensors[target].write(arrays[target])
        else:
            function, reference = steps[choice % 4]
            tensors[target], arrays[target] = function(tensors[source]), reference(arrays[source])
    np.testing.assert_array_equal(backend.read(tensors), arrays)


def test_compiled_function_reads_captured_tensors_and_copies_constants(backend):
    x, shift = backend.tensor(np.float32([1, 2])), backend.tensor(np.float32([10]))
    function = backend.compile(lambda x: (x + shift, np.float32([7])))
    before, constant = call_after_warm_up(function, x)
    shift.write(np.float32([20])), constant.write(np.float32([0]))
    assert [y.tolist() for y in backend.read([before, *function(x)])] == [[11, 12], [21, 22], [7]]
    with GLBackend() as other, pytest.raises(InvalidArgumentError, match="another backend"):
        function(other.tensor(np.float32([1, 2])))


def test_large_call_is_submitted_at_once_after_the_deferred_ones(backend):
    x, large = backend.tensor(np.float32([2])), backend.tensor(np.ones(2**18, np.float32))
    call_after_warm_up(F.add, large, x)
    assert not backend.context.deferred_submissions
    negated = call_after_warm_up(F.neg, x)
    assert backend.context.deferred_submissions
    assert (F.add(large, negated).numpy() == -1).all()


def test_results_are_visible_to_every_thread(backend):
    results = {}

    def increment_repeatedly(start):
        y = backend.tensor(np.int32([start]))
        for step in range(1, 301):
            y = y + 1
            assert step % 50 or y.numpy().item() == start + step
        results[start] = y + 1

    threads = [threading.Thread(target=increment_repeatedly, args=(start,)) for start in (0, 1000, 2000)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert {start: y.numpy().item() for start, y in results.items()} == {0: 301, 1000: 1301, 2000: 2301}


def test_closed_backend_raises(backend):
    x = backend.tensor(np.float32([1]))
    y = call_after_warm_up(F.neg, x)
    backend.close()
    for use in (y.numpy, lambda: F.neg(x)):
        with pytest.raises(GLBackendError, match="closed"):
            use()


def test_attached_backend_defers_nothing(backend):
    with open_application(backend.device.index), GLBackend.attach(checked=False) as attached:
        y = call_after_warm_up(F.neg, attached.tensor(np.float32([1])))
        assert not attached.context.deferred_submissions
        assert y.numpy().tolist() == [-1]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # from finalizers that it hits
def test_keyboard_interrupt_loses_no_call_that_returned(backend):
    counts = [(0, backend.tensor(np.int32([0])))]
    call_after_warm_up(lambda x: x + 1, counts[0][1])

    def increment_twice():
        for _ in range(2):
            counts[0] = counts[0][0] + 1, counts[0][1] + 1
        backend.finish()

    for _ in interrupt_at_each_call(increment_twice):
        assert run_on_new_thread(lambda: counts[0][1].numpy().item()) == counts[0][0]
