"""Saving and restoring the GL state that an application may depend on."""

import contextlib
from collections.abc import Iterator

from glbackend.gl import api
from glbackend.gl.api import Call, Functions

_CURRENT_PROGRAM, _ACTIVE_TEXTURE, _SAMPLER_BINDING = 0x8B8D, 0x84E0, 0x8919
_TEXTURE_BINDINGS = {api.TEXTURE_2D: 0x8069, api.TEXTURE_BUFFER: 0x8C2C}
_ARRAY_BUFFER, _UNIFORM_BUFFER, _STORAGE_BUFFER = 0x8892, 0x8A11, 0x90D2
# The query for each target's buffer. For an indexed target, the next two give the start and the size.
_BUFFER_BINDINGS = {
    _ARRAY_BUFFER: 0x8894, _UNIFORM_BUFFER: 0x8A28, _STORAGE_BUFFER: 0x90D3, api.PIXEL_UNPACK_BUFFER: 0x88EF,
    api.COPY_READ_BUFFER: api.COPY_READ_BUFFER, api.COPY_WRITE_BUFFER: api.COPY_WRITE_BUFFER, api.QUERY_BUFFER: 0x9193,
}  # fmt: skip
_IMAGE_NAME, _IMAGE_FIELDS = 0x8F3A, (0x8F3B, 0x8F3C, 0x8F3D, 0x8F3E, 0x906E)  # level, layered, layer, access, format
_UNBOUND_IMAGE = (0, 0, 0, api.READ_ONLY, 0x8229)
# UNPACK_SWAP_BYTES, _ROW_LENGTH, _SKIP_ROWS, _SKIP_PIXELS and _ALIGNMENT; and PACK_ALIGNMENT, which moderngl sets too.
_TIGHT_PIXEL_STORE = {0x0CF0: 0, 0x0CF2: 0, 0x0CF3: 0, 0x0CF4: 0, 0x0CF5: 1, 0x0D05: 1}
_MAX_DRAW_BUFFERS, _BLEND_FACTORS = 0x8824, (0x80C9, 0x80C8, 0x80CB, 0x80CA)
_MODERNGL_CAPABILITIES = (0x884F, 0x8F9D, 0x8D69)  # seamless cube maps, and both kinds of primitive restart
_FRAMEBUFFER_BINDINGS = {0x8CA8: 0x8CAA, 0x8CA9: 0x8CA6}  # to read, and to draw


class SavedBindings:
    """Saves and restores the bindings that glbackend changes. Queries are slow, so it covers only the units in use."""

    def __init__(self, gl: Functions) -> None:
        self._gl = gl
        self._buffer_units = {0, 1}  # those of transfers
        self._image_units: set[int] = set()
        self._restore_calls: list[Call] = []  # `restore` makes them in reverse order

    def save(self) -> None:
        """Save the bindings, and select texture unit 0, the only one that glbackend uses."""
        gl = self._gl
        get_integer = gl.get_integer
        self._restore_calls = [
            (gl.UseProgram, (get_integer(_CURRENT_PROGRAM),)),
            (gl.ActiveTexture, (get_integer(_ACTIVE_TEXTURE),)),
        ]
        calls = self._restore_calls
        gl.ActiveTexture(api.TEXTURE0)
        calls += [(gl.BindTexture, (target, get_integer(query))) for target, query in _TEXTURE_BINDINGS.items()]
        calls.append((gl.BindSampler, (0, get_integer(_SAMPLER_BINDING))))
        # Binding an indexed target also sets the general one, so the general ones are restored afterwards.
        for target in (_ARRAY_BUFFER, _UNIFORM_BUFFER, _STORAGE_BUFFER):
            calls.append((gl.BindBuffer, (target, get_integer(_BUFFER_BINDINGS[target]))))
        calls.append(self._save_indexed_buffer(_UNIFORM_BUFFER, 0))
        calls += [self._save_indexed_buffer(_STORAGE_BUFFER, unit) for unit in self._buffer_units]
        calls += [self._save_image_unit(unit) for unit in self._image_units]

    def add_unit(self, kind: str, unit: int) -> None:
        """Save and restore one more unit from now on. Its binding must not have been changed yet."""
        if kind == "buffer":
            if unit not in self._buffer_units:
                self._buffer_units.add(unit)
                self._restore_calls.append(self._save_indexed_buffer(_STORAGE_BUFFER, unit))
        elif kind != "external_sampler" and unit not in self._image_units:
            self._image_units.add(unit)
            self._restore_calls.append(self._save_image_unit(unit))

    def restore(self) -> None:
        for function, arguments in reversed(self._restore_calls):
            function(*arguments)
        self._restore_calls = []
        self._gl.GetError()  # a program that was deleted while in use cannot be restored

    def _save_indexed_buffer(self, target: int, unit: int) -> Call:
        gl, query = self._gl, _BUFFER_BINDINGS[target]
        name = gl.get_integer(query, unit)
        if name and (size := gl.get_integer(query + 2, unit)):
            return gl.BindBufferRange, (target, unit, name, gl.get_integer(query + 1, unit), size)
        return gl.BindBufferBase, (target, unit, name)

    def _save_image_unit(self, unit: int) -> Call:
        gl = self._gl
        name = gl.get_integer(_IMAGE_NAME, unit)
        fields = [gl.get_integer(query, unit) for query in _IMAGE_FIELDS] if name else _UNBOUND_IMAGE
        return gl.BindImageTexture, (unit, name, *fields)


@contextlib.contextmanager
def bind_buffer(gl: Functions, target: int, buffer: int) -> Iterator[None]:
    """Temporarily bind `buffer` to a target that `SavedBindings` does not cover."""
    previous = gl.get_integer(_BUFFER_BINDINGS[target])
    gl.BindBuffer(target, buffer)
    try:
        yield
    finally:
        gl.BindBuffer(target, previous)


@contextlib.contextmanager
def bind_pixel_unpack_buffer(gl: Functions, buffer: int) -> Iterator[None]:
    """Temporarily make texture uploads read tightly packed rows from `buffer`, or from host memory if it is 0."""
    previous = {name: gl.get_integer(name) for name in _TIGHT_PIXEL_STORE}
    try:
        for name, value in _TIGHT_PIXEL_STORE.items():
            gl.PixelStorei(name, value)
        with bind_buffer(gl, api.PIXEL_UNPACK_BUFFER, buffer):
            yield
    finally:
        for name, value in previous.items():
            gl.PixelStorei(name, value)


@contextlib.contextmanager
def preserve_drawing_state(gl: Functions) -> Iterator[None]:
    """Restore the drawing state that moderngl changes when it wraps a context."""
    calls: list[Call] = [(gl.Enable if gl.IsEnabled(name) else gl.Disable, (name,)) for name in _MODERNGL_CAPABILITIES]
    calls += [(gl.BindFramebuffer, (target, gl.get_integer(query))) for target, query in _FRAMEBUFFER_BINDINGS.items()]
    for index in range(gl.get_integer(_MAX_DRAW_BUFFERS)):
        calls.append((gl.BlendFuncSeparatei, (index, *(gl.get_integer(query, index) for query in _BLEND_FACTORS))))
    try:
        yield
    finally:
        for function, arguments in calls:
            function(*arguments)
