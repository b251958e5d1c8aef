"""Creating native contexts and switching between them: EGL on Linux, WGL on Windows, and an application's GLX."""

import contextlib
import ctypes
import functools
import sys
from ctypes import c_int, c_uint, c_ulong, c_void_p
from typing import Any, Protocol

from glbackend.errors import DriverError

GL_VERSION = 430
INSTALL_ADVICE = (
    "glbackend needs a graphics driver with OpenGL 4.3 or later. On Debian or Ubuntu, "
    "`sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri` installs one for AMD and Intel GPUs and for the CPU. "
    "For NVIDIA, install libegl1 and NVIDIA's driver; in a container, set NVIDIA_DRIVER_CAPABILITIES=all."
)

# The function that makes a context current, and the arguments to call it with.
ContextCall = tuple[Any, tuple[Any, ...]]


class WindowSystem(Protocol):
    def get_current_handle(self) -> int | None: ...

    def load_function(self, name: str) -> int:
        """Return the address of a GL function."""


class Platform(WindowSystem, Protocol):
    """A window system that can create headless contexts."""

    def get_device_count(self) -> int: ...

    def create_context(self, index: int) -> Any:
        """Return a new glcontext context on a device, and leave it current."""

    def may_have_context(self) -> object:
        """Return a false value only if no context of any kind is current. It is the fastest of these queries."""

    def get_restore_call(self) -> ContextCall:
        """Return the call that restores the context that is current on this thread now."""

    def release_incompatible_context(self) -> None:
        """Release this thread's context, if making a headless context current cannot replace it."""

    def get_bind_calls(self) -> tuple[ContextCall, ContextCall]:
        """Return the fastest calls that bind and unbind the current context, which must be a headless one."""


def _declare_function(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(library, name)
    function.restype, function.argtypes = result, arguments
    return function


class GLX:
    def __init__(self, library_name: str) -> None:
        library = ctypes.PyDLL(library_name)
        self._get_proc_address = _declare_function(library, "glXGetProcAddressARB", c_void_p, ctypes.c_char_p)
        self.get_current_handle = _declare_function(library, "glXGetCurrentContext", c_void_p)
        self._get_display = _declare_function(library, "glXGetCurrentDisplay", c_void_p)
        self._get_draw_drawable = _declare_function(library, "glXGetCurrentDrawable", c_ulong)
        self._get_read_drawable = _declare_function(library, "glXGetCurrentReadDrawable", c_ulong)
        self.make_current = _declare_function(
            library, "glXMakeContextCurrent", c_int, c_void_p, c_ulong, c_ulong, c_void_p
        )

    def load_function(self, name: str) -> int:
        return self._get_proc_address(name.encode()) or 0

    def get_current_arguments(self) -> tuple[Any, ...]:
        """Return the arguments of `make_current` that restore the current context."""
        return self._get_display(), self._get_draw_drawable(), self._get_read_drawable(), self.get_current_handle()

    def release(self) -> None:
        self.make_current(self._get_display(), 0, 0, None)


@functools.cache
def _load_glx() -> GLX | None:
    for name in ("libGLX.so.0", "libGL.so.1"):
        with contextlib.suppress(OSError, AttributeError):
            return GLX(name)
    return None


class EGL:
    _LIBRARY = "libEGL.so.1"
    _DRAW, _READ = 0x3059, 0x305A

    def __init__(self) -> None:
        library = ctypes.PyDLL(self._LIBRARY)
        self._get_proc_address = _declare_function(library, "eglGetProcAddress", c_void_p, ctypes.c_char_p)
        self.get_current_handle = _declare_function(library, "eglGetCurrentContext", c_void_p)
        self._get_display = _declare_function(library, "eglGetCurrentDisplay", c_void_p)
        self._get_surface = _declare_function(library, "eglGetCurrentSurface", c_void_p, c_int)
        self._make_current = _declare_function(
            library, "eglMakeCurrent", c_uint, c_void_p, c_void_p, c_void_p, c_void_p
        )
        self._make_current_unchecked = library["eglMakeCurrent"]  # converting the arguments takes time
        self._glx = _load_glx()
        # libglvnd reports on EGL and GLX at once, and without the system call that each of their functions makes.
        with contextlib.suppress(AttributeError):
            self.may_have_context = _declare_function(library, "__glDispatchGetCurrentThreadState", c_void_p)  # type: ignore[method-assign]

    def get_device_count(self) -> int:
        count = c_int()
        if query := self._get_proc_address(b"eglQueryDevicesEXT"):
            ctypes.CFUNCTYPE(c_uint, c_int, c_void_p, c_void_p)(query)(0, None, ctypes.byref(count))
        return count.value

    def create_context(self, index: int) -> Any:
        from glcontext import egl

        # glcontext's front end lets an environment variable replace the index, and asks for libGL, which needs X11.
        return egl.create_context(
            mode="standalone", libgl=self._LIBRARY, libegl=self._LIBRARY, glversion=GL_VERSION, device_index=index
        )

    def load_function(self, name: str) -> int:
        return self._get_proc_address(name.encode()) or 0

    def may_have_context(self) -> object:
        return True

    def get_restore_call(self) -> ContextCall:
        if context := self.get_current_handle():
            return self._restore_egl_context, (
                self._get_display(),
                self._get_surface(self._DRAW),
                self._get_surface(self._READ),
                context,
            )
        if self._glx and self._glx.get_current_handle():
            return self._restore_glx_context, (self._glx, self._glx.get_current_arguments())
        return self._release_context, ()

    def release_incompatible_context(self) -> None:
        if self._glx and self._glx.get_current_handle():  # a thread has one context, of either kind
            self._glx.release()

    def get_bind_calls(self) -> tuple[ContextCall, ContextCall]:
        display, *rest = (c_void_p.from_param(handle) for handle in self.get_restore_call()[1])
        call = self._make_current_unchecked
        return (call, (display, *rest)), (call, (display, None, None, None))

    def _restore_egl_context(self, *arguments: Any) -> bool:
        # A context that was destroyed while current cannot be restored, and ours must not remain current.
        if not (is_restored := bool(self._make_current(*arguments))):
            self._release_context()
        return is_restored

    def _restore_glx_context(self, glx: GLX, arguments: tuple[Any, ...]) -> bool:
        return self._release_context() and bool(glx.make_current(*arguments))

    def _release_context(self) -> bool:
        display = self._get_display()
        return not display or bool(self._make_current(display, None, None, None))


class WGL:
    def __init__(self) -> None:
        self._library = library = ctypes.PyDLL("opengl32.dll")
        self._get_proc_address = _declare_function(library, "wglGetProcAddress", c_void_p, ctypes.c_char_p)
        self.get_current_handle = _declare_function(library, "wglGetCurrentContext", c_void_p)
        self._get_surface = _declare_function(library, "wglGetCurrentDC", c_void_p)
        self._make_current = _declare_function(library, "wglMakeCurrent", c_int, c_void_p, c_void_p)

    def get_device_count(self) -> int:
        return 1

    def create_context(self, index: int) -> Any:
        from glcontext import wgl

        return wgl.create_context(mode="standalone", glversion=GL_VERSION)

    def load_function(self, name: str) -> int:
        address = self._get_proc_address(name.encode()) or 0
        if address in (0, 1, 2, 3, c_void_p(-1).value):  # the functions of OpenGL 1.1 are the library's own exports
            return ctypes.cast(getattr(self._library, name, c_void_p()), c_void_p).value or 0
        return address

    def may_have_context(self) -> object:
        return self.get_current_handle()

    def get_restore_call(self) -> ContextCall:
        return self._make_current, (self._get_surface(), self.get_current_handle())

    def release_incompatible_context(self) -> None:
        pass

    def get_bind_calls(self) -> tuple[ContextCall, ContextCall]:
        return self.get_restore_call(), (self._make_current, (None, None))


@functools.cache
def get_native_platform() -> Platform:
    if sys.platform == "darwin":
        raise DriverError("macOS supports only OpenGL 4.1, which has no compute shaders; glbackend needs 4.3 or later.")
    try:
        return WGL() if sys.platform == "win32" else EGL()
    except OSError as error:
        raise DriverError(f"No OpenGL driver was found ({error}). {INSTALL_ADVICE}") from error


def get_current_window_system() -> WindowSystem:
    """Return the window system that created this thread's current context."""
    if sys.platform == "linux" and (glx := _load_glx()) and glx.get_current_handle():
        return glx
    if get_native_platform().get_current_handle():
        return get_native_platform()
    raise DriverError("no OpenGL context is current on this thread; open your window or context before attach()")
