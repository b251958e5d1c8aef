"""Injection of KeyboardInterrupt, and checks that an interrupted call releases the context."""

import gc
import itertools
import sys
import threading
from pathlib import Path

import glbackend

PACKAGE_DIRECTORY = str(Path(glbackend.__file__).parent)
THREAD_TIMEOUT_SECONDS = 20


def count_calls(function, interrupt_at=None):
    """Run `function`, and count the points in glbackend at which Python would handle Ctrl-C: the start of a Python
    function, and the return of a C function. Raise KeyboardInterrupt at the point whose count is `interrupt_at`."""
    count = 0

    def on_event(frame, event, _):
        nonlocal count
        if event in ("call", "c_return") and frame.f_code.co_filename.startswith(PACKAGE_DIRECTORY):
            count += 1
            if count == interrupt_at:
                raise KeyboardInterrupt

    sys.setprofile(on_event)
    try:
        function()
    except KeyboardInterrupt:
        assert count == interrupt_at
    finally:
        sys.setprofile(None)
    return count


def interrupt_at_each_call(function):
    """Run `function` once for each point of `count_calls`, interrupt it there, and yield the point's count.

    The exception and its traceback are still referenced during the yield, as they are in a notebook.
    """
    for interrupt_at in itertools.count(1):
        exceptions = []

        def call_and_keep_exception(exceptions=exceptions):
            try:
                function()
            except KeyboardInterrupt as interrupt:
                exceptions.append(interrupt)

        if count_calls(call_and_keep_exception, interrupt_at) < interrupt_at:
            gc.collect()  # the finalizers of partly constructed objects raise, which must not affect a later test
            assert interrupt_at > 30
            return
        yield interrupt_at


def run_on_new_thread(function):
    """Return `function()`, called on a new thread. Fail if it raises or blocks."""
    results = []
    thread = threading.Thread(target=lambda: results.append(function()), daemon=True)
    thread.start()
    thread.join(THREAD_TIMEOUT_SECONDS)
    assert results, "the thread raised an exception, or the context is still locked"
    return results[0]


def is_lock_free(lock):
    """Whether another thread can acquire `lock`. It makes no GL call, so it is quick on any driver."""

    def try_acquire():
        if is_acquired := lock.acquire(blocking=False):
            lock.release()
        return is_acquired

    return run_on_new_thread(try_acquire)
