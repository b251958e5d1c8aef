"""The context scope, inside which every GL call is made, and the headless context."""

import functools
import os
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, Protocol, Self

import moderngl

from glbackend.errors import DriverError, GLBackendError, OutOfMemoryError
from glbackend.gl import api
from glbackend.gl.device import Device, query_device
from glbackend.gl.platforms import GL_VERSION, ContextCall, get_native_platform

Release = Callable[[], object]  # deletes a GL object

_FORK_ERROR_MESSAGE = (
    "OpenGL cannot be used after fork() once the parent process has used it; "
    "start processes with multiprocessing's 'spawn' or 'forkserver' method"
)
_MAX_DEFERRED_SUBMISSIONS = 16
_is_driver_used = _is_forked = False


def _mark_forked() -> None:
    global _is_forked
    _is_forked = _is_driver_used  # the driver's threads do not exist in the child, so even a new context would hang


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_mark_forked)


def mark_driver_used() -> None:
    """Record that this process calls the driver. Raise if it was forked from a process that had done so."""
    global _is_driver_used
    if _is_forked:
        raise GLBackendError(_FORK_ERROR_MESSAGE)
    _is_driver_used = True


def call_with_lock[*Arguments, Result](
    lock: "threading.RLock", function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """Return `function(*arguments)`, called with `lock` held. The thread must not hold it already.

    A `with` statement alone leaves the lock held if KeyboardInterrupt is raised just after it is acquired.
    """
    try:
        with lock:
            return function(*arguments)
    except BaseException:
        _release_if_held(lock)
        raise


def _release_if_held(lock: "threading.RLock") -> None:
    try:  # noqa: SIM105 (contextlib.suppress would double the cost of a scope)
        lock.release()
    except RuntimeError:  # this thread does not hold it
        pass


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.scopes: list[list[ContextCall]] = []  # for each open scope, the calls that undo its entry


class Context(ABC):
    """Entering its scope takes the lock and makes GL calls possible. Leaving it raises any GL error and restores the
    previous state. Scopes nest. Library code enters through `call`, which is safe against KeyboardInterrupt."""

    attached = False
    gl: api.Functions
    moderngl: moderngl.Context
    device: Device

    def __init__(self) -> None:
        mark_driver_used()
        self.lock = threading.RLock()
        self._thread = _ThreadState()
        self.closed = False
        self.exact_sampler = 0  # created when an external texture is first read
        self.objects: set[Release] = set()  # the call that deletes each live GL object
        # Finalizers run on any thread at any time, so they only queue their objects for deletion.
        self.pending_releases: list[Release] = []
        # Making the context current costs more than a small dispatch. So small replays are queued here, under `lock`,
        # until the next scope is entered: their results cannot be observed before that.
        self.deferred_submissions: deque[api.Call] = deque()

    @abstractmethod
    def _make_current(self, undo: list[ContextCall], is_nested: bool) -> None:
        """Make GL calls possible. Before changing anything, append the call that undoes it, which may run twice."""

    @abstractmethod
    def _release_resources(self) -> None:
        """Delete the GL objects, and the context unless it is an application's."""

    def reserve_units(self, units: Iterable[tuple[str, int]]) -> None:  # noqa: B027
        """Declare binding points, as pairs of a `Binding`'s kind and unit, before their first use."""

    def can_defer_submission(self) -> bool:
        """Whether a replay may be appended to `deferred_submissions` now."""
        return not (
            self._thread.scopes
            or len(self.deferred_submissions) >= _MAX_DEFERRED_SUBMISSIONS
            or self.attached
            or self.closed
            or _is_forked
        )

    def call[*Arguments, Result](self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Return `function(*arguments)`, called inside the scope.

        KeyboardInterrupt can be raised between any two instructions, even before the first of `__exit__`, so a `with`
        statement alone may leave the scope open. This method then closes it.
        """
        depth = len(self._thread.scopes)
        try:
            with self:
                return function(*arguments)
        except BaseException:
            self._unwind_scopes(depth)
            raise

    def call_locked[Argument, Result](self, function: Callable[[Argument], Result], argument: Argument) -> Result:
        """Return `function(argument)`, called with the lock held. `function` must not enter the scope."""
        return function(argument) if self._thread.scopes else call_with_lock(self.lock, function, argument)

    def __enter__(self) -> Self:
        if _is_forked:
            raise GLBackendError(_FORK_ERROR_MESSAGE)
        scopes = self._thread.scopes
        depth = len(scopes)
        undo: list[ContextCall] = []
        try:
            if not depth:
                self.lock.acquire()
            scopes.append(undo)
            if self.closed:
                raise GLBackendError("the backend is closed")
            self._make_current(undo, depth > 0)
            while self.deferred_submissions and not depth:
                function, arguments = self.deferred_submissions[0]
                function(*arguments)
                self.deferred_submissions.popleft()  # last: an interrupted replay is safe to repeat
            return self
        except BaseException:
            self._unwind_scopes(depth)
            raise

    def __exit__(self, error_type: object, _error: object, _traceback: object) -> None:
        depth = None
        try:
            depth = len(self._thread.scopes) - 1
            if not depth and not self.closed:
                if self.pending_releases:
                    self.run_pending_releases()
                # After an exception the GL error is discarded, so that it is not attributed to the next call.
                if (code := self.gl.GetError()) and error_type is None:
                    raise self._make_error(code, "a GL call")
            self._unwind_scopes(depth)
        except BaseException:
            self._unwind_scopes(len(self._thread.scopes) - 1 if depth is None else depth)
            raise

    def _unwind_scopes(self, depth: int) -> None:
        """Leave this thread's scopes until `depth` remain. It is idempotent, so an interrupted call can be repeated."""
        scopes = self._thread.scopes
        while len(scopes) > depth:
            for function, arguments in scopes[-1]:
                function(*arguments)
            del scopes[-1]
        if not depth:
            _release_if_held(self.lock)

    def delete_object(self, release: Release) -> None:
        if release in self.objects:
            self.objects.remove(release)
            release()

    def run_pending_releases(self) -> None:
        while self.pending_releases:
            self.delete_object(self.pending_releases.pop())

    def check_error(self, action: str) -> None:
        """Raise the pending GL error, if any. moderngl never does."""
        if code := self.gl.GetError():
            raise self._make_error(code, action)

    def _make_error(self, code: int, action: str) -> DriverError:
        if code == api.OUT_OF_MEMORY:
            return OutOfMemoryError(f"{self.device.name} ran out of memory in {action}")
        return DriverError(f"{action} failed on {self.device.name} with GL error {code:#06x}")

    def close(self, before: Callable[[], object] = lambda: None) -> None:
        """Free every object. `before` is called first, once no other thread is using the context."""
        if not _is_forked:
            self.call_locked(self._close_if_open, before)

    def _close_if_open(self, before: Callable[[], object]) -> None:
        if not self.closed:
            before()
            self.closed = True
            self._release_resources()
            self.objects.clear()
            self.pending_releases.clear()
            self.deferred_submissions.clear()

    def _wrap_current_context(self, index: int, loader: Any) -> None:
        """Create moderngl's wrapper of the current context, leaving `moderngl.get_context()` to the application."""
        store = moderngl._store  # type: ignore[attr-defined]
        application_context = store.default_context
        try:
            self.moderngl = moderngl.create_context(standalone=True, context=loader)
        finally:
            store.default_context = application_context
        self.moderngl.default_texture_unit = 0
        self.device = query_device(index, self.moderngl, self.gl)
        self.gl.GetError()  # moderngl's initialisation may leave an error


class _HasContext(Protocol):
    @property
    def context(self) -> Context: ...


def in_context_scope[Owner: _HasContext, **Parameters, Result](
    method: Callable[Concatenate[Owner, Parameters], Result],
) -> Callable[Concatenate[Owner, Parameters], Result]:
    """Decorate a method so that it runs through `self.context.call`."""

    @functools.wraps(method)
    def call_in_scope(self: Owner, /, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        return self.context.call(functools.partial(method, self, *arguments, **keywords))

    return call_in_scope


class HeadlessContext(Context):
    """A context that glbackend owns, which any thread can make current."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self._platform = get_native_platform()
        restore, arguments = self._platform.get_restore_call()
        try:
            self._platform.release_incompatible_context()
            self._create_context(index)
        finally:
            restore(*arguments)

    def _create_context(self, index: int) -> None:
        try:
            self._native = self._platform.create_context(index)
        except Exception as error:  # glcontext raises a bare Exception
            raise DriverError(f"device {index} cannot create an OpenGL 4.3 context: {error}") from error
        self._handle = self._platform.get_current_handle()
        self._bind_call, self._unbind_call = self._platform.get_bind_calls()
        self.gl = api.Functions(self._native.load_opengl_function)
        if mismatch := self.gl.describe_version_mismatch(GL_VERSION):
            self._native.release()
            raise DriverError(mismatch)
        self._wrap_current_context(index, self._native)

    def _make_current(self, undo: list[ContextCall], is_nested: bool) -> None:
        platform = self._platform
        if not is_nested and not platform.may_have_context():
            undo.append(self._unbind_call)
        elif platform.get_current_handle() == self._handle:
            return
        else:
            undo.append(platform.get_restore_call())
            platform.release_incompatible_context()
        make_current, arguments = self._bind_call
        if not make_current(*arguments):
            raise DriverError("the driver failed to make the backend's context current")

    def _release_resources(self) -> None:
        self._native.release()
