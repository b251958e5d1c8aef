"""Writing to a texture in a compatibility context whose pixel transfer state is not the default."""

import numpy as np
import pytest

from glbackend import GLBackend
from tests.support.application import open_compatibility_application
from tests.support.helpers import assert_same_bits, make_random_array

RGB, RGB8, UNSIGNED_BYTE = 0x1907, 0x8051, 0x1401
# The parameter, its default and another value.
SETTINGS = {
    "map_color": (0x0D10, 0, 1),
    "red_scale": (0x0D14, 1, 0.5),
    "green_bias": (0x0D19, 0, 0.25),
    "blue_scale": (0x0D1A, 1, 2),
    "post_convolution_red_scale": (0x801C, 1, 0.5),
    "post_color_matrix_blue_bias": (0x80BA, 0, 0.25),
}
COLOR_TABLE, MATRIX_MODE, COLOR, COLOR_MATRIX, MODELVIEW = 0x80D0, 0x0BA0, 0x1800, 0x80B1, 0x1700


@pytest.fixture
def app(backend):
    with open_compatibility_application(backend.device.index) as app:
        yield app


@pytest.fixture
def attached(app):
    with GLBackend.attach() as attached:
        yield attached


def require_imaging(backend):
    if "GL_ARB_imaging" not in backend.device.extensions:
        pytest.skip("the driver lacks GL_ARB_imaging")


def get_floats(app, name, count=1):
    values = np.zeros(count, np.float32)
    app.call("GetFloatv", name, values)
    return values


@pytest.mark.parametrize("setting", SETTINGS)
def test_parameters_are_ignored_and_preserved(app, attached, rng, setting):
    if setting.startswith("post_"):
        require_imaging(attached)
    parameter, default, value = SETTINGS[setting]
    pixels = make_random_array(rng, (3, 5, 3), np.uint8)
    name = app.create_raw_texture(RGB8, RGB, UNSIGNED_BYTE, np.zeros_like(pixels))
    app.call_with_float("PixelTransferf", parameter, value)
    tensor = attached.wrap(name)
    tensor.write(pixels)
    assert_same_bits(tensor.numpy(), pixels)
    assert get_floats(app, parameter) == value
    app.call_with_float("PixelTransferf", parameter, default)
    assert_same_bits(app.read_raw_texture(name, RGB, UNSIGNED_BYTE, pixels), pixels)


def test_color_matrix_and_table_are_ignored_and_preserved(app, attached, rng):
    require_imaging(attached)
    pixels, matrix = make_random_array(rng, (3, 5, 3), np.uint8), np.eye(4, dtype=np.float32)[::-1].ravel()
    tensor = attached.wrap(app.create_raw_texture(RGB8, RGB, UNSIGNED_BYTE, np.zeros_like(pixels)))
    app.call("MatrixMode", COLOR)
    app.call("LoadMatrixf", matrix)
    app.call("MatrixMode", MODELVIEW)
    app.call("ColorTable", COLOR_TABLE, RGB8, 2, RGB, UNSIGNED_BYTE, np.zeros(8, np.uint8))
    app.call("Enable", COLOR_TABLE)
    tensor.write(pixels)
    assert_same_bits(tensor.numpy(), pixels)
    assert_same_bits(get_floats(app, COLOR_MATRIX, 16), matrix)
    assert (get_floats(app, MATRIX_MODE), get_floats(app, COLOR_TABLE)) == (MODELVIEW, 1)
