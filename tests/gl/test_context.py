"""The context scope releases the lock and the context, however it ends."""

import contextlib
import signal

import numpy as np
import pytest

from glbackend import DriverError, GLBackend
from glbackend import functional as F
from glbackend.gl.platforms import get_native_platform
from tests.support.application import open_application
from tests.support.interrupts import interrupt_at_each_call, is_lock_free, run_on_new_thread

ACTIVE_TEXTURE, CURRENT_PROGRAM, TEXTURE3 = 0x84E0, 0x8B8D, 0x84C3
# Using a context on a new thread is slow on a GPU. So the interrupt tests check each time that the lock and the context
# are released and that results are correct, but use the context on another thread only at this interval.
THREAD_SWITCH_INTERVAL = 41
# KeyboardInterrupt is also raised inside finalizers, where Python can only report it.
ignore_unraisable_exceptions = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def check_released_after_interrupt(backends, interrupt_count, compute, expected):
    assert not get_native_platform().get_current_handle()
    assert all(is_lock_free(backend.context.lock) for backend in backends)
    assert (compute() if interrupt_count % THREAD_SWITCH_INTERVAL else run_on_new_thread(compute)) == expected


def make_nested_calls(outer_backend, x):
    outer_backend.context.call(lambda: (x.backend.context.call(F.neg, x), F.neg(x)))


@ignore_unraisable_exceptions
def test_keyboard_interrupt_at_any_call_releases_the_context():
    with GLBackend() as first, GLBackend() as second:
        x, y = first.tensor(np.float32([1, 2])), second.tensor(np.float32([3]))

        def negate_both():
            return [*F.neg(x).numpy(), *F.neg(y).numpy()]

        negate_both()
        for count in interrupt_at_each_call(lambda: (make_nested_calls(first, x), make_nested_calls(first, y))):
            check_released_after_interrupt([first, second], count, negate_both, [-1, -2, -3])


@ignore_unraisable_exceptions
def test_keyboard_interrupt_at_any_call_restores_the_applications_context(backend):
    with open_application(backend.device.index) as application, GLBackend.attach() as attached:
        x, y = backend.tensor(np.float32([1])), attached.tensor(np.float32([2]))
        F.neg(x), F.neg(y)
        application.call("ActiveTexture", TEXTURE3)
        handle, gl = get_native_platform().get_current_handle(), attached.context.gl
        for _ in interrupt_at_each_call(lambda: (F.neg(x), F.neg(y))):
            assert get_native_platform().get_current_handle() == handle
            assert (gl.get_integer(ACTIVE_TEXTURE), gl.get_integer(CURRENT_PROGRAM)) == (TEXTURE3, 0)


def test_scope_can_be_entered_through_an_exit_stack(backend):
    with contextlib.ExitStack() as stack:
        stack.enter_context(backend.context)
        x = backend.tensor(np.float32([1]))
        assert get_native_platform().get_current_handle()
    assert run_on_new_thread(lambda: float(x)) == 1


def test_scopes_of_coroutines_can_end_in_any_order(backend):
    def hold_scope():
        with backend.context:
            yield
        yield

    coroutines = hold_scope(), hold_scope()
    for coroutine in coroutines * 2:
        next(coroutine)
    assert run_on_new_thread(lambda: float(backend.tensor(np.float32([1])))) == 1


def test_gl_error_is_raised_when_the_outermost_scope_ends(backend):
    with pytest.raises(DriverError, match="0x0501"), backend.context:
        backend.context.call(backend.context.gl.UseProgram, 123456)
    assert run_on_new_thread(lambda: float(backend.tensor(np.float32([1])))) == 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@ignore_unraisable_exceptions
def test_keyboard_interrupt_from_a_signal_leaves_no_lock_held(rng):
    """The interpreter handles a real signal at more instructions than those that a profile function sees."""
    is_armed = False

    def raise_interrupt(*_):
        nonlocal is_armed
        if is_armed:
            is_armed = False
            raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGALRM, raise_interrupt)
    try:
        with GLBackend(checked=False) as backend:
            x, double = backend.tensor(np.float32([1])), backend.compile(lambda x: x * 2)
            functions = [lambda: x + x, lambda: double(x), x.numpy, lambda: backend.empty(4), backend.finish]
            # This call does little but acquire the lock, so the signal often arrives at that instruction.
            functions.append(lambda: backend.context.call_locked(id, None))
            for count, function in enumerate(functions * 150, 1):
                function()
                with contextlib.suppress(KeyboardInterrupt):
                    is_armed = True
                    signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 3e-4))
                    while is_armed:
                        function()
                check_released_after_interrupt([backend], count, lambda: float(x + x), 2)
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
