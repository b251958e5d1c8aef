"""Compiled compute shaders and their cache."""

import ctypes
import functools

from glbackend.errors import DriverError
from glbackend.gl import api
from glbackend.gl.context import Context


class Program:
    """A compute program. Compilation starts at once, and may continue in the driver's threads until `wait`."""

    def __init__(self, context: Context, source: str, name: str) -> None:
        self._gl = gl = context.gl
        self.source, self.name = source, name
        self._shader: int | None = gl.CreateShader(api.COMPUTE_SHADER)
        gl.ShaderSource(self._shader, 1, ctypes.byref(ctypes.c_char_p(source.encode())), None)
        gl.CompileShader(self._shader)
        self.handle: int = gl.CreateProgram()
        context.objects.add(functools.partial(gl.DeleteProgram, self.handle))
        gl.AttachShader(self.handle, self._shader)
        gl.DeleteShader(self._shader)  # the driver deletes it together with the program
        gl.LinkProgram(self.handle)

    def wait(self) -> None:
        """Wait until the program is linked. Raise `DriverError` with the compiler's log if that fails."""
        if self._shader is None:
            return
        link_status = ctypes.c_int()
        self._gl.GetProgramiv(self.handle, api.LINK_STATUS, ctypes.byref(link_status))
        if not link_status.value:
            raise DriverError(f"{self.name} does not compile:\n{self._read_info_log()}")
        self._shader = None

    def _read_info_log(self) -> str:
        shader_log, program_log = ctypes.create_string_buffer(4096), ctypes.create_string_buffer(4096)
        self._gl.GetShaderInfoLog(self._shader, len(shader_log), None, shader_log)
        self._gl.GetProgramInfoLog(self.handle, len(program_log), None, program_log)
        return (shader_log.value + program_log.value).decode(errors="replace").strip()


class ProgramCache:
    """One program for each distinct source, defines included. Drivers keep their own cache on disk."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._programs: dict[str, Program] = {}
        if "GL_ARB_parallel_shader_compile" in context.device.extensions and not context.attached:
            context.gl.MaxShaderCompilerThreadsARB(0xFFFFFFFF)  # the driver's own maximum

    def get_or_compile(self, source: str, name: str) -> Program:
        if source not in self._programs:
            self._programs[source] = Program(self._context, source, name)
        return self._programs[source]

    def get_sources(self) -> list[str]:
        return list(self._programs)

    def clear(self) -> None:
        self._programs.clear()

    def __len__(self) -> int:
        return len(self._programs)
