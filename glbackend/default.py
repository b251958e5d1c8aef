"""The backend of sessions that are given none."""

import threading

from glbackend.backend import GLBackend
from glbackend.errors import InvalidArgumentError
from glbackend.gl.context import call_with_lock, mark_driver_used

_default_lock = threading.RLock()
_default: GLBackend | None = None


def default_backend() -> GLBackend:
    """Return the backend that sessions share when they are given none. The first call creates it.

    Returns:
        The default backend.

    Raises:
        DriverError: There is no driver with OpenGL 4.3.
    """
    mark_driver_used()  # after a fork this raises, before a lock that the parent may have held
    return call_with_lock(_default_lock, _open_default_backend)


def _open_default_backend() -> GLBackend:
    global _default
    if _default is None or _default.closed:
        _default = GLBackend()
    return _default


def set_default_backend(backend: GLBackend | None) -> None:
    """Choose the backend of sessions that are opened without one, or unpickled, from now on.

    Args:
        backend: The new default, or None to create one on its next use.

    Raises:
        InvalidArgumentError: `backend` is neither a `GLBackend` nor None.
    """
    global _default
    if not isinstance(backend, GLBackend | None):
        raise InvalidArgumentError(f"backend must be a GLBackend or None, not {type(backend).__name__}")
    _default = backend
