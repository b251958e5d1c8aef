"""An application with an OpenGL context of its own, which makes its calls without glbackend."""

import contextlib
import ctypes
import itertools
import shutil
import subprocess
from ctypes import c_int, c_uint, c_void_p

import moderngl
import numpy as np
import pytest

from glbackend import GLBackend
from glbackend.gl import device

TEXTURE_2D = 0x0DE1
# The clock, and the free memory as NVIDIA and AMD report it.
_VOLATILE_PARAMETERS = {0x8E28, *range(0x9047, 0x904C), *range(0x87FB, 0x87FE)}


class Application:
    def __init__(self, context):
        self.context = context
        self._load = context.mglo._context.load_opengl_function

    def call(self, name, *arguments, result=None):
        """Call a GL function. Integers are passed at the width of a pointer."""
        function = ctypes.CFUNCTYPE(result, *[c_void_p] * len(arguments))(self._load("gl" + name))
        return function(*(x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments))

    def call_with_float(self, name, parameter, value):
        ctypes.CFUNCTYPE(None, c_uint, ctypes.c_float)(self._load("gl" + name))(parameter, value)

    def create_texture(self, array, **options):
        code = {"u1": "f1", "u2": "nu2"}.get(array.dtype.str[1:], array.dtype.str[1:])
        height, width, channels = array.shape
        return self.context.texture((width, height), channels, array.tobytes(), **{"dtype": code, **options})

    def create_raw_texture(self, internal_format, pixel_format, pixel_type, array):
        """Return the name of a texture with OpenGL's default filter, which requires mipmaps that it lacks."""
        name = np.zeros(1, np.uint32)
        self.call("GenTextures", 1, name)
        self.call("BindTexture", TEXTURE_2D, int(name[0]))
        self.call("PixelStorei", 0x0CF5, 1)
        self.call(
            "TexImage2D",
            TEXTURE_2D,
            0,
            internal_format,
            array.shape[1],
            array.shape[0],
            0,
            pixel_format,
            pixel_type,
            array,
        )
        return int(name[0])

    def read_raw_texture(self, name, pixel_format, pixel_type, template):
        array = np.zeros_like(template)
        self.call("BindTexture", TEXTURE_2D, name)
        self.call("PixelStorei", 0x0D05, 1)
        self.call("GetTexImage", TEXTURE_2D, 0, pixel_format, pixel_type, array)
        return array

    def get_live_objects(self):
        kinds = ("Buffer", "Texture", "Program", "Shader", "Sampler", "Query")
        checks = {kind: ctypes.CFUNCTYPE(ctypes.c_ubyte, c_uint)(self._load("glIs" + kind)) for kind in kinds}
        return {(kind, name) for kind, check in checks.items() for name in range(1, 500) if check(name)}

    def get_state(self):
        """Return the value of every glGet parameter, at every index up to 15."""
        get = ctypes.CFUNCTYPE(None, c_uint, c_void_p)(self._load("glGetInteger64v"))
        get_indexed = ctypes.CFUNCTYPE(None, c_uint, c_uint, c_void_p)(self._load("glGetInteger64i_v"))
        get_error = ctypes.CFUNCTYPE(c_int)(self._load("glGetError"))
        assert not get_error()
        values, state = np.zeros(4096, np.int64), {}
        address = values.ctypes.data
        for name in set(itertools.chain(range(0x0B00, 0x0E00), range(0x8000, 0x9400))) - _VOLATILE_PARAMETERS:
            for index in (None, *range(16)):
                values[:4] = 0
                get(name, address) if index is None else get_indexed(name, index, address)
                if not get_error():
                    state[hex(name), index] = values[:4].tolist()
                elif index is not None:
                    break
        active_texture = state["0x84e0", None][0]
        for unit, name in itertools.product(range(self.context.max_texture_units), (0x8069, 0x8C2C, 0x8919)):
            self.call("ActiveTexture", 0x84C0 + unit)
            get(name, address)
            state[hex(name), "unit", unit] = int(values[0])
        self.call("ActiveTexture", active_texture)
        return state


@contextlib.contextmanager
def open_application(device_index):
    library = "libEGL.so.1"
    context = moderngl.create_context(
        430, standalone=True, backend="egl", libgl=library, libegl=library, device_index=device_index
    )
    try:
        yield Application(context)
    finally:
        context.__exit__(None, None, None)
        context.release()


@contextlib.contextmanager
def open_compatibility_application(device_index):
    """Like `open_application`, but a compatibility context on the same display is current. Use only raw GL calls."""
    egl = ctypes.CDLL("libEGL.so.1")
    egl.eglGetCurrentDisplay.restype = egl.eglGetCurrentContext.restype = egl.eglCreateContext.restype = c_void_p
    # Version 4.3 with EGL_CONTEXT_OPENGL_COMPATIBILITY_PROFILE_BIT.
    attributes = (c_int * 7)(0x3098, 4, 0x30FB, 3, 0x30FD, 2, 0x3038)
    with open_application(device_index) as app:
        display, core_context = c_void_p(egl.eglGetCurrentDisplay()), c_void_p(egl.eglGetCurrentContext())
        context = c_void_p(egl.eglCreateContext(display, None, None, attributes))
        if not context:
            pytest.skip("the driver has no OpenGL 4.3 compatibility context")
        try:
            assert egl.eglMakeCurrent(display, None, None, context)
            yield app
        finally:
            egl.eglMakeCurrent(display, None, None, core_context)
            egl.eglDestroyContext(display, context)


def attach_as_gpu():
    """Attach a backend that uses the kernels and the mapped transfers of a GPU, on any device."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "_SOFTWARE_RENDERERS", ())
        return GLBackend.attach()


def run_with_display(*command, **options):
    """Run a command under a private X server, or skip the test."""
    pytest.importorskip("glfw")
    if not shutil.which("xvfb-run"):
        pytest.skip("needs Xvfb")
    server = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1280x720x24 -nolisten tcp"]
    return subprocess.run([*server, *map(str, command)], capture_output=True, text=True, timeout=300, **options)
