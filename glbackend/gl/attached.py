"""A context that the application owns."""

import ctypes
import logging
import os
from collections.abc import Iterable

from glbackend.errors import DriverError, GLBackendError
from glbackend.gl import api, state
from glbackend.gl.context import Context
from glbackend.gl.platforms import GL_VERSION, ContextCall, WindowSystem, get_current_window_system

_log = logging.getLogger("glbackend")
_NO_INDEX = -1
_BORDER_COLOR = 0x1004


class _Loader:
    """The interface that moderngl requires of a context that it did not create."""

    def __init__(self, window_system: WindowSystem) -> None:
        self.load_opengl_function = window_system.load_function

    def release(self) -> None:
        pass


class AttachedContext(Context):
    """The context that is current at construction. The application decides on which thread it is current; a scope
    only checks that, and restores every binding that glbackend changes."""

    attached = True

    def __init__(self) -> None:
        super().__init__()
        self._window_system = get_current_window_system()
        self._handle = self._window_system.get_current_handle()
        self.gl = gl = api.Functions(self._window_system.load_function)
        self._clear_pending_error()
        if mismatch := gl.describe_version_mismatch(GL_VERSION):
            raise DriverError(f"{mismatch} in this context; ask your toolkit for an OpenGL 4.3 core context or later")
        with state.preserve_drawing_state(gl):
            self._wrap_current_context(_NO_INDEX, _Loader(self._window_system))
        self._bindings = state.SavedBindings(gl)
        # A new context may reuse a destroyed one's address, but not this sampler with its random border colour.
        self._token_sampler, self._token_buffer = (
            gl.generate_object("Samplers"),
            ctypes.create_string_buffer(os.urandom(16), 16),
        )
        gl.SamplerParameterIuiv(self._token_sampler, _BORDER_COLOR, self._token_buffer)
        self.objects.add(lambda: gl.delete_object("Samplers", self._token_sampler))
        self._token = self._read_token()

    def reserve_units(self, units: Iterable[tuple[str, int]]) -> None:
        for kind, unit in units:
            self._bindings.add_unit(kind, unit)

    def _make_current(self, undo: list[ContextCall], is_nested: bool) -> None:
        is_current = self._window_system.get_current_handle() == self._handle
        if not (is_current and (is_nested or self._read_token() == self._token)):
            raise GLBackendError(
                "this backend is attached to an OpenGL context that is not current on this thread, or is destroyed"
            )
        if not is_nested:
            self._clear_pending_error()
            undo.append((self._bindings.restore, ()))
            self._bindings.save()

    def _read_token(self) -> bytes:
        if not self.gl.IsSampler(self._token_sampler):
            return b""
        self.gl.GetSamplerParameterIuiv(self._token_sampler, _BORDER_COLOR, self._token_buffer)
        return self._token_buffer.raw

    def _clear_pending_error(self) -> None:
        if code := self.gl.GetError():
            _log.warning("glbackend found and cleared GL error %#06x, which the application had left pending.", code)

    def _release_resources(self) -> None:
        """If the context is not current, the objects remain until the application destroys it."""
        if self._window_system.get_current_handle() == self._handle and self._read_token() == self._token:
            for release in self.objects:
                release()
