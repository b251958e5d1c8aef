"""The OpenGL functions and constants that moderngl lacks, through ctypes."""

import ctypes
import re
from collections.abc import Callable
from ctypes import c_char_p, c_float, c_int, c_ssize_t, c_ubyte, c_uint, c_uint64, c_void_p
from typing import Any

Call = tuple[Callable[..., Any], tuple[Any, ...]]

OUT_OF_MEMORY = 0x0505
COMPUTE_SHADER = 0x91B9
LINK_STATUS = 0x8B82
TEXTURE_2D, TEXTURE_BUFFER, TEXTURE0 = 0x0DE1, 0x8C2A, 0x84C0
COPY_READ_BUFFER, COPY_WRITE_BUFFER, PIXEL_UNPACK_BUFFER, QUERY_BUFFER = 0x8F36, 0x8F37, 0x88EC, 0x9192
RENDERER, VERSION = 0x1F01, 0x1F02
READ_ONLY, WRITE_ONLY, READ_WRITE = 0x88B8, 0x88B9, 0x88BA
MAP_READ, MAP_WRITE, MAP_PERSISTENT, MAP_COHERENT, CLIENT_STORAGE = 0x1, 0x2, 0x40, 0x80, 0x200
IMAGE_ACCESS_BARRIER, STORAGE_BARRIER, ALL_BARRIERS = 0x20, 0x2000, 0xFFFFFFFF
MAPPED_BUFFER_BARRIER = 0x4000
SYNC_GPU_COMMANDS_COMPLETE, SYNC_FLUSH_COMMANDS = 0x9117, 0x1
TIMEOUT_EXPIRED, WAIT_FAILED = 0x911B, 0x911D
TIMESTAMP, QUERY_RESULT = 0x8E28, 0x8866

IMAGE_FORMATS = {
    "r8ui": 0x8232, "r16ui": 0x8234, "r32ui": 0x8236, "rg32ui": 0x823C, "rgba32ui": 0x8D70, "rgba16f": 0x881A,
}  # fmt: skip

# The result type, then the argument types.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "ActiveTexture": (None, c_uint),
    "AttachShader": (None, c_uint, c_uint),
    "BindBuffer": (None, c_uint, c_uint),
    "BindBufferBase": (None, c_uint, c_uint, c_uint),
    "BindBufferRange": (None, c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t),
    "BindFramebuffer": (None, c_uint, c_uint),
    "BindImageTexture": (None, c_uint, c_uint, c_int, c_ubyte, c_int, c_uint, c_uint),
    "BindSampler": (None, c_uint, c_uint),
    "BindTexture": (None, c_uint, c_uint),
    "BlendFuncSeparatei": (None, c_uint, c_uint, c_uint, c_uint, c_uint),
    "BufferStorage": (None, c_uint, c_ssize_t, c_void_p, c_uint),
    "ClearBufferSubData": (None, c_uint, c_uint, c_ssize_t, c_ssize_t, c_uint, c_uint, c_void_p),
    "ClientWaitSync": (c_uint, c_void_p, c_uint, c_uint64),
    "CompileShader": (None, c_uint),
    "CopyBufferSubData": (None, c_uint, c_uint, c_ssize_t, c_ssize_t, c_ssize_t),
    "CreateProgram": (c_uint,),
    "CreateShader": (c_uint, c_uint),
    "DeleteProgram": (None, c_uint),
    "DeleteQueries": (None, c_int, c_void_p),
    "DeleteSamplers": (None, c_int, c_void_p),
    "DeleteShader": (None, c_uint),
    "DeleteSync": (None, c_void_p),
    "DeleteTextures": (None, c_int, c_void_p),
    "Disable": (None, c_uint),
    "DispatchCompute": (None, c_uint, c_uint, c_uint),
    "Enable": (None, c_uint),
    "FenceSync": (c_void_p, c_uint, c_uint),
    "Flush": (None,),
    "GenQueries": (None, c_int, c_void_p),
    "GenSamplers": (None, c_int, c_void_p),
    "GenTextures": (None, c_int, c_void_p),
    "GetBufferParameteri64v": (None, c_uint, c_uint, c_void_p),
    "GetError": (c_uint,),
    "GetFloatv": (None, c_uint, c_void_p),
    "GetInteger64i_v": (None, c_uint, c_uint, c_void_p),
    "GetInteger64v": (None, c_uint, c_void_p),
    "GetObjectLabel": (None, c_uint, c_uint, c_int, c_void_p, c_void_p),
    "GetProgramInfoLog": (None, c_uint, c_int, c_void_p, c_void_p),
    "GetProgramiv": (None, c_uint, c_uint, c_void_p),
    "GetQueryObjectui64v": (None, c_uint, c_uint, c_void_p),
    "GetSamplerParameterIuiv": (None, c_uint, c_uint, c_void_p),
    "GetShaderInfoLog": (None, c_uint, c_int, c_void_p, c_void_p),
    "GetString": (c_char_p, c_uint),
    "GetTexLevelParameteriv": (None, c_uint, c_int, c_uint, c_void_p),
    "GetTexParameteriv": (None, c_uint, c_uint, c_void_p),
    "GetUniformLocation": (c_int, c_uint, c_char_p),
    "IsBuffer": (c_ubyte, c_uint),
    "IsEnabled": (c_ubyte, c_uint),
    "IsSampler": (c_ubyte, c_uint),
    "IsTexture": (c_ubyte, c_uint),
    "LinkProgram": (None, c_uint),
    "LoadMatrixf": (None, c_void_p),
    "MapBufferRange": (c_void_p, c_uint, c_ssize_t, c_ssize_t, c_uint),
    "MatrixMode": (None, c_uint),
    "MaxShaderCompilerThreadsARB": (None, c_uint),
    "MemoryBarrier": (None, c_uint),
    "ObjectLabel": (None, c_uint, c_uint, c_int, c_char_p),
    "PixelStorei": (None, c_uint, c_int),
    "PixelTransferf": (None, c_uint, c_float),
    "QueryCounter": (None, c_uint, c_uint),
    "SamplerParameterIuiv": (None, c_uint, c_uint, c_void_p),
    "SamplerParameteri": (None, c_uint, c_uint, c_int),
    "ShaderSource": (None, c_uint, c_int, c_void_p, c_void_p),
    "TexBufferRange": (None, c_uint, c_uint, c_uint, c_ssize_t, c_ssize_t),
    "TexSubImage2D": (None, c_uint, c_int, c_int, c_int, c_int, c_int, c_uint, c_uint, c_void_p),
    "Uniform1i": (None, c_int, c_int),
    "Uniform1iv": (None, c_int, c_int, c_void_p),
    "UseProgram": (None, c_uint),
}
# Only blocking calls release the GIL: acquiring it again after each short call would stall a replay.
_BLOCKING_FUNCTIONS = {"ClientWaitSync", "GetProgramiv", "GetQueryObjectui64v"}
# These take only Python's own ints, which ctypes passes in a third of the time without argument types.
_UNTYPED_FUNCTIONS = {"DispatchCompute", "MemoryBarrier", "UseProgram"}


class Functions:
    """The functions of a context, loaded on first use: `gl.Flush()` calls glFlush.

    Loaders return an address for any name, so check for an extension before using its functions.
    """

    def __init__(self, load: Callable[[str], int]) -> None:
        self._load = load
        self._integer = ctypes.c_int64()
        self._integer_address = ctypes.addressof(self._integer)

    def __getattr__(self, name: str) -> Any:
        prototype = ctypes.CFUNCTYPE if name in _BLOCKING_FUNCTIONS else ctypes.PYFUNCTYPE
        signature = _SIGNATURES[name][: 1 if name in _UNTYPED_FUNCTIONS else None]
        function = prototype(*signature)(self._load("gl" + name))
        setattr(self, name, function)
        return function

    def get_integer(self, name: int, index: int | None = None) -> int:
        """Return the value of a glGet parameter, or 0 if the driver does not know it."""
        self._integer.value = 0
        if index is None:
            self.GetInteger64v(name, self._integer_address)
        else:
            self.GetInteger64i_v(name, index, self._integer_address)
        return self._integer.value

    def describe_version_mismatch(self, min_version: int) -> str:
        """Return "" if the context has desktop OpenGL `min_version` (such as 430) or later, or else a description."""
        renderer, version = ((self.GetString(name) or b"?").decode(errors="replace") for name in (RENDERER, VERSION))
        match = re.match(r"(\d+)\.(\d)", version)
        if match and 100 * int(match[1]) + 10 * int(match[2]) >= min_version:
            return ""
        return f"{renderer} has only OpenGL {version.removeprefix('OpenGL ')}"

    def generate_object(self, kind: str) -> int:
        """Return the name of a new object; `kind` is "Textures", "Samplers" or "Queries"."""
        name = c_uint()
        getattr(self, "Gen" + kind)(1, ctypes.byref(name))
        return name.value

    def delete_object(self, kind: str, name: int) -> None:
        getattr(self, "Delete" + kind)(1, ctypes.byref(c_uint(name)))
