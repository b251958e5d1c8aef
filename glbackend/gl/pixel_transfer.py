"""The pixel transfer operations of a compatibility context, which glTexSubImage2D applies to colours."""

import contextlib
import ctypes
from collections.abc import Collection, Iterator, Mapping

from glbackend.gl.api import Functions

_PROFILE_MASK, _CORE_PROFILE = 0x9126, 0x1
_MAP_COLOR = 0x0D10
# The scales and the biases of red, green, blue and alpha.
_DEFAULTS = {
    _MAP_COLOR: 0.0,
    **dict.fromkeys((0x0D14, 0x0D18, 0x0D1A, 0x0D1C), 1.0),
    **dict.fromkeys((0x0D15, 0x0D19, 0x0D1B, 0x0D1D), 0.0),
}
# GL_ARB_imaging adds scales and biases after the convolution, and after the colour matrix.
_IMAGING_DEFAULTS = {
    **dict.fromkeys((*range(0x801C, 0x8020), *range(0x80B4, 0x80B8)), 1.0),
    **dict.fromkeys((*range(0x8020, 0x8024), *range(0x80B8, 0x80BC)), 0.0),
}
# The three colour tables, CONVOLUTION_2D, SEPARABLE_2D, HISTOGRAM and MINMAX.
_IMAGING_CAPABILITIES = (0x80D0, 0x80D1, 0x80D2, 0x8011, 0x8012, 0x8024, 0x802E)
_MATRIX_MODE, _COLOR, _COLOR_MATRIX = 0x0BA0, 0x1800, 0x80B1
_Matrix = ctypes.c_float * 16
_IDENTITY = [float(row == column) for row in range(4) for column in range(4)]


@contextlib.contextmanager
def disable_pixel_transfer(gl: Functions, extensions: Collection[str]) -> Iterator[None]:
    """Make texture uploads store their values unchanged, and restore the application's settings afterwards."""
    with contextlib.ExitStack() as restore:
        if not gl.get_integer(_PROFILE_MASK) & _CORE_PROFILE:
            _reset_parameters(gl, _DEFAULTS, restore)
            if "GL_ARB_imaging" in extensions:
                _reset_imaging(gl, restore)
        yield


def _reset_parameters(gl: Functions, defaults: Mapping[int, float], restore: contextlib.ExitStack) -> None:
    current = ctypes.c_float()
    for name, default in defaults.items():
        gl.GetFloatv(name, ctypes.byref(current))
        if current.value != default:
            restore.callback(gl.PixelTransferf, name, current.value)
            gl.PixelTransferf(name, default)


def _reset_imaging(gl: Functions, restore: contextlib.ExitStack) -> None:
    _reset_parameters(gl, _IMAGING_DEFAULTS, restore)
    for capability in filter(gl.IsEnabled, _IMAGING_CAPABILITIES):
        restore.callback(gl.Enable, capability)
        gl.Disable(capability)
    matrix = _Matrix(*_IDENTITY)
    gl.GetFloatv(_COLOR_MATRIX, matrix)
    if list(matrix) != _IDENTITY:
        restore.callback(gl.MatrixMode, gl.get_integer(_MATRIX_MODE))
        gl.MatrixMode(_COLOR)
        restore.callback(gl.LoadMatrixf, matrix)
        gl.LoadMatrixf(_Matrix(*_IDENTITY))
