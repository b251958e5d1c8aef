"""Textures and buffers that belong to the application."""

import ctypes
import operator
from typing import Any, Literal

import moderngl
import numpy as np

from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.gl import api, labels, state
from glbackend.gl.context import Context
from glbackend.gl.memory import Resource
from glbackend.gl.pixel_transfer import disable_pixel_transfer

ExternalKind = Literal["texture", "buffer"]

_NAMESPACES: dict[ExternalKind, int] = {"texture": labels.TEXTURE, "buffer": labels.BUFFER}
_WIDTH, _HEIGHT, _INTERNAL_FORMAT, _COMPRESSED, _DEPTH_SIZE = 0x1000, 0x1001, 0x1003, 0x86A1, 0x884A
_RED_SIZE, _RED_TYPE, _RED = 0x805C, 0x8C10, 0x1903  # green, blue and alpha follow each
_BASE_LEVEL, _MIN_FILTER, _MAG_FILTER, _IMMUTABLE, _SWIZZLE_RED = 0x813C, 0x2801, 0x2800, 0x912F, 0x8E42
_NEAREST, _LINEAR = 0x2600, 0x2601
_SRGB_DECODE, _SKIP_DECODE, _SRGB_FORMATS = 0x8A48, 0x8A4A, {*range(0x8C40, 0x8C50), 0x8E8D, 0x8FBD, 0x8FBE}
_BUFFER_SIZE = 0x8764
_NORMALIZED, _FLOAT, _INT, _UINT = 0x8C17, 0x1406, 0x1404, 0x1405
_DTYPE_KINDS = {_NORMALIZED: "u", _FLOAT: "f", _INT: "i", _UINT: "u"}
# By the number of channels, for non-integer and for integer textures.
_PIXEL_FORMATS = {1: (0x1903, 0x8D94), 2: (0x8227, 0x8228), 3: (0x1907, 0x8D98), 4: (0x1908, 0x8D99)}
_PIXEL_TYPES = {
    "i1": 0x1400, "u1": 0x1401, "i2": 0x1402, "u2": 0x1403, "i4": _INT, "u4": _UINT, "f2": 0x140B, "f4": _FLOAT,
}  # fmt: skip
# The formats with one, two or four equal channels that glBindImageTexture accepts.
_IMAGE_FORMATS = {
    0x8058, 0x805B, 0x8814, 0x881A, 0x8D70, 0x8D76, 0x8D7C, 0x8D82, 0x8D88, 0x8D8E, *range(0x8229, 0x823D),
}  # fmt: skip
_OTHER_CONTEXT_MESSAGE = "the {} belongs to another context: the object with its name in this one has a different size"


def resolve_external_object(
    context: Context, source: object, kind: ExternalKind | None
) -> "ExternalTexture | ExternalBuffer":
    """Return the object that `source`, a moderngl object or a GL name, refers to.

    `kind` selects the namespace of a GL name. If it is None, only one of the application's objects may have that name.
    """
    if isinstance(source, moderngl.Texture | moderngl.Buffer):
        if _is_released(source):
            raise InvalidArgumentError(f"the {type(source).__name__} is released")
        return (ExternalBuffer if isinstance(source, moderngl.Buffer) else ExternalTexture)(context, source.glo, source)
    try:
        name = operator.index(source)  # type: ignore[arg-type]
    except TypeError:
        expected = "a moderngl Texture or Buffer, or the GL name of a 2-D texture or a buffer"
        raise InvalidArgumentError(f"source must be {expected}, not {type(source).__name__}") from None
    if not 0 < name < 2**32:
        raise InvalidArgumentError(f"source {name} is not a GL name; expected 1 to {2**32 - 1}")
    kinds = [
        candidate for candidate, namespace in _NAMESPACES.items() if _is_application_object(context.gl, namespace, name)
    ]
    if kind is None and len(kinds) > 1:
        raise InvalidArgumentError(
            f"{name} is the name of both a texture and a buffer; pass kind='texture' or kind='buffer'"
        )
    if not kinds or kind not in (None, *kinds):
        expected = {"texture": "a 2-D texture", "buffer": "a buffer", None: "a 2-D texture or a buffer"}[kind]
        hint = "a texture takes no shape, dtype or offset" if kind == "buffer" else "resolve a multisampled texture"
        raise InvalidArgumentError(f"{name} is not {expected} of the application in this context ({hint})")
    return (ExternalBuffer if (kind or kinds[0]) == "buffer" else ExternalTexture)(context, name, None)


def _is_application_object(gl: api.Functions, namespace: int, name: int) -> bool:
    """Internal objects share the application's namespaces, and may reuse a name that it has deleted."""
    exists = gl.IsBuffer if namespace == labels.BUFFER else gl.IsTexture
    return bool(exists(name)) and not labels.is_internal(gl, namespace, name)


def _is_released(owner: Any) -> bool:
    return owner is not None and isinstance(owner.mglo, moderngl.InvalidObject)


class ExternalTexture:
    """The base level of a 2-D texture. `owner` is moderngl's object, kept so that it is not collected."""

    def __init__(self, context: Context, name: int, owner: object) -> None:
        self._context, self._gl, self._owner = context, context.gl, owner
        self.glo = name
        if not self._try_bind():
            raise InvalidArgumentError(f"{name} is not a 2-D texture in this context (resolve a multisampled one)")
        self.level = self._get_parameter(_BASE_LEVEL)
        self._definition = self.width, self.height, self.internal_format = self._read_definition()
        if isinstance(owner, moderngl.Texture) and not self.level and owner.size != (self.width, self.height):
            raise InvalidArgumentError(_OTHER_CONTEXT_MESSAGE.format("texture"))
        if not self.width:
            raise InvalidArgumentError(f"texture {name} has no image yet")
        is_depth = bool(self._get_level_parameter(_DEPTH_SIZE))
        sizes = (
            [0]
            if is_depth
            else [size for channel in range(4) if (size := self._get_level_parameter(_RED_SIZE + channel))]
        )
        if not (is_depth or self._get_level_parameter(_RED_SIZE)):
            raise UnsupportedError(f"texture {name} has the legacy format {self.internal_format:#06x}; use R8 or RGBA8")
        if self.internal_format in _SRGB_FORMATS and "GL_EXT_texture_sRGB_decode" not in context.device.extensions:
            raise UnsupportedError(f"{context.device.name} cannot read the stored values of an sRGB texture")
        self.channels = len(sizes)
        component_type = self._get_level_parameter(_RED_TYPE)
        self.is_integer = component_type in (_INT, _UINT)
        is_exact = component_type in _DTYPE_KINDS and set(sizes) in ({8}, {16}, {32})
        if self.is_integer and not is_exact:
            raise UnsupportedError(f"texture {name} has the packed integer format {self.internal_format:#06x}")
        # Depth, signed normalised and packed formats appear as the floats that a shader samples.
        self.dtype = np.dtype(f"{_DTYPE_KINDS[component_type]}{sizes[0] // 8}" if is_exact else "f4")
        is_swizzled = any(
            self._get_parameter(_SWIZZLE_RED + channel) != _RED + channel for channel in range(self.channels)
        )
        reasons = {
            "holds depth": is_depth,
            "is compressed": self._get_level_parameter(_COMPRESSED),
            "has a swizzle": is_swizzled,
        }
        self._read_only_reason = next((reason for reason, applies in reasons.items() if applies), "")
        self.shader_writable = self.internal_format in _IMAGE_FORMATS and self._is_always_complete()

    def check_usable(self, writes: bool) -> None:
        """Raise if the texture was deleted or redefined, or if `writes` is set and it is read-only."""
        if _is_released(self._owner) or not self._try_bind() or self._read_definition() != self._definition:
            raise InvalidArgumentError(f"texture {self.glo} was deleted or redefined after it was wrapped")
        if writes and self._read_only_reason:
            raise UnsupportedError(f"texture {self.glo} {self._read_only_reason}, so it can only be read")

    def copy_from(self, buffer: Resource) -> None:
        """Copy `buffer` to the texture on the device, for the formats that shaders cannot store to."""
        gl = self._gl
        pixel_format, pixel_type = _PIXEL_FORMATS[self.channels][self.is_integer], _PIXEL_TYPES[self.dtype.str[1:]]
        gl.BindTexture(api.TEXTURE_2D, self.glo)
        with (
            state.bind_pixel_unpack_buffer(gl, buffer.handle.glo),
            disable_pixel_transfer(gl, self._context.device.extensions),
        ):
            gl.TexSubImage2D(api.TEXTURE_2D, self.level, 0, 0, self.width, self.height, pixel_format, pixel_type, None)

    def bind_sampler(self) -> None:
        self._gl.BindTexture(api.TEXTURE_2D, self.glo)
        self._gl.BindSampler(0, _get_exact_sampler(self._context))

    def bind_image(self, unit: int) -> None:
        self._gl.BindImageTexture(unit, self.glo, self.level, 0, 0, api.WRITE_ONLY, self.internal_format)

    def _try_bind(self) -> bool:
        if not _is_application_object(self._gl, labels.TEXTURE, self.glo):
            return False
        self._context.check_error("a GL call")
        self._gl.BindTexture(api.TEXTURE_2D, self.glo)
        return not self._gl.GetError()

    def _is_always_complete(self) -> bool:
        """Whether the texture is complete even without mipmaps. The driver drops stores to an incomplete texture."""
        filters = {self._get_parameter(_MIN_FILTER), self._get_parameter(_MAG_FILTER)}
        if self.is_integer:
            return filters == {_NEAREST}
        return filters <= {_NEAREST, _LINEAR} or bool(self._get_parameter(_IMMUTABLE))

    def _read_definition(self) -> tuple[int, int, int]:
        return (
            self._get_level_parameter(_WIDTH),
            self._get_level_parameter(_HEIGHT),
            self._get_level_parameter(_INTERNAL_FORMAT),
        )

    def _get_parameter(self, name: int) -> int:
        value = ctypes.c_int()
        self._gl.GetTexParameteriv(api.TEXTURE_2D, name, ctypes.byref(value))
        return value.value

    def _get_level_parameter(self, name: int) -> int:
        value = ctypes.c_int()
        self._gl.GetTexLevelParameteriv(api.TEXTURE_2D, self.level, name, ctypes.byref(value))
        return value.value


def _get_exact_sampler(context: Context) -> int:
    """Return the sampler that overrides a texture's own filters, depth comparison and sRGB decoding."""
    if not context.exact_sampler:
        gl = context.gl
        context.exact_sampler = sampler = gl.generate_object("Samplers")
        context.objects.add(lambda: gl.delete_object("Samplers", sampler))
        gl.SamplerParameteri(sampler, _MIN_FILTER, _NEAREST)
        gl.SamplerParameteri(sampler, _MAG_FILTER, _NEAREST)
        if "GL_EXT_texture_sRGB_decode" in context.device.extensions:
            gl.SamplerParameteri(sampler, _SRGB_DECODE, _SKIP_DECODE)
    return context.exact_sampler


class ExternalBuffer:
    """An application's buffer. `owner` is moderngl's object, kept so that it is not collected."""

    def __init__(self, context: Context, name: int, owner: object) -> None:
        self._context, self._gl, self._owner = context, context.gl, owner
        self.glo = name
        self.nbytes = self._read_size()
        if self.nbytes < 0:
            raise InvalidArgumentError(f"{name} is not a buffer in this context")
        if isinstance(owner, moderngl.Buffer) and owner.size != self.nbytes:
            raise InvalidArgumentError(_OTHER_CONTEXT_MESSAGE.format("buffer"))

    def check_usable(self) -> None:
        """Raise if the buffer was deleted or resized."""
        if _is_released(self._owner) or self._read_size() != self.nbytes:
            raise InvalidArgumentError(f"buffer {self.glo} was deleted or resized after it was wrapped")

    def copy_to(self, buffer: Resource, offset: int, nbytes: int) -> None:
        self._copy_range(self.glo, buffer.handle.glo, offset, 0, nbytes)

    def copy_from(self, buffer: Resource, offset: int, nbytes: int) -> None:
        self._copy_range(buffer.handle.glo, self.glo, 0, offset, nbytes)

    def _copy_range(self, source: int, target: int, *offsets_and_size: int) -> None:
        gl = self._gl
        with state.bind_buffer(gl, api.COPY_READ_BUFFER, source), state.bind_buffer(gl, api.COPY_WRITE_BUFFER, target):
            gl.CopyBufferSubData(api.COPY_READ_BUFFER, api.COPY_WRITE_BUFFER, *offsets_and_size)

    def _read_size(self) -> int:
        size = ctypes.c_int64(-1)
        if _is_application_object(self._gl, labels.BUFFER, self.glo):
            with state.bind_buffer(self._gl, api.COPY_READ_BUFFER, self.glo):
                self._gl.GetBufferParameteri64v(api.COPY_READ_BUFFER, _BUFFER_SIZE, ctypes.byref(size))
        return size.value
