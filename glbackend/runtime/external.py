"""External resources: tensors for an application's textures and buffers.

Executions see a contiguous mirror buffer, which is filled on the device before each run that reads it, and copied back
after each run that writes it. Only a `FrameTransform` accesses a texture directly.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from glbackend.core.spec import FLOAT16, FLOAT32, DType, Shape, make_spec, validate_dtype
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.gl.external import ExternalBuffer, ExternalKind, ExternalTexture, resolve_external_object
from glbackend.gl.memory import Allocation, ExternalResource, Resource
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor


def wrap_external_object(
    backend: Runtime,
    source: object,
    shape: Iterable[int] | int | None,
    dtype: DTypeLike | None,
    offset: int,
    kind: ExternalKind | None,
) -> Tensor:
    """Implement `GLBackend.wrap`. Call it inside the context scope."""
    if not backend.context.attached:
        raise InvalidArgumentError("a headless backend cannot reach an application's objects; use GLBackend.attach()")
    if kind not in (None, "texture", "buffer"):
        raise InvalidArgumentError(f"kind must be 'texture' or 'buffer', not {kind!r}")
    has_layout = shape is not None or dtype is not None or offset != 0
    external = resolve_external_object(backend.context, source, kind or ("buffer" if has_layout else None))
    if kind is not None and isinstance(external, ExternalBuffer) != (kind == "buffer"):
        raise InvalidArgumentError(f"kind is {kind!r}, but source is a {type(source).__name__}")
    backend.queue.has_external_resources = True
    if isinstance(external, ExternalBuffer):
        return _wrap_buffer(backend, external, shape, dtype, offset)
    if has_layout:
        raise InvalidArgumentError(
            f"a texture has its own shape and dtype, but got shape={shape}, dtype={dtype} and offset={offset}"
        )
    mirror = backend.empty((external.height, external.width, external.channels), external.dtype)
    return _make_external_tensor(mirror, mirror.allocation.resource, TextureMirror(external, mirror))


def _wrap_buffer(
    backend: Runtime, buffer: ExternalBuffer, shape: Iterable[int] | int | None, dtype: DTypeLike | None, offset: int
) -> Tensor:
    dtype = FLOAT32 if dtype is None else validate_dtype(dtype)
    if not isinstance(offset, int | np.integer) or not 0 <= offset <= buffer.nbytes:
        raise InvalidArgumentError(f"offset {offset!r} is not within a buffer of {buffer.nbytes:,} bytes")
    offset = operator.index(offset)
    spec = make_spec(
        (buffer.nbytes - offset) // dtype.itemsize if shape is None else shape, dtype, "buffer", None, None
    )
    nbytes = spec.size * dtype.itemsize
    if offset + nbytes > buffer.nbytes:
        raise InvalidArgumentError(f"{spec} at offset {offset} does not fit a buffer of {buffer.nbytes:,} bytes")
    mirror = backend.allocate(spec)
    return _make_external_tensor(mirror, mirror.allocation.resource, _BufferMirror(buffer, mirror, offset))


def _make_external_tensor(template: Tensor, resource: Resource | None, external: ExternalResource) -> Tensor:
    allocation = Allocation(template.allocation.nbytes)
    allocation.resource, allocation.external = resource, external
    return Tensor(template.backend, template.spec, allocation)


class _DirectTexture:
    """A texture that shaders use directly. The application's accesses are unknown, so each use needs a barrier."""

    def __init__(self, backend: Runtime, texture: ExternalTexture) -> None:
        self._queue, self._texture = backend.queue, texture

    def before_use(self, reads: bool, writes: bool) -> None:
        self._texture.check_usable(writes)
        self._queue.issue_full_barrier()

    def after_write(self) -> None:
        pass


class _BufferMirror:
    """Shaders never use the buffer itself: NVIDIA would let the application's next glBufferSubData overtake them."""

    def __init__(self, buffer: ExternalBuffer, mirror: Tensor, offset: int) -> None:
        assert mirror.allocation.resource is not None
        self._buffer, self._mirror = buffer, mirror
        self._range = mirror.allocation.resource, offset, mirror.size * mirror.dtype.itemsize

    def before_use(self, reads: bool, writes: bool) -> None:
        self._buffer.check_usable()
        self._mirror.backend.queue.issue_full_barrier()
        if reads:
            self._buffer.copy_to(*self._range)

    def after_write(self) -> None:
        self._buffer.copy_from(*self._range)


class TextureMirror:
    """`direct` is the texture itself, for shaders that include frames/texture.glsl with these `defines`."""

    def __init__(self, texture: ExternalTexture, mirror: Tensor) -> None:
        self.texture, self._mirror = texture, mirror
        template = mirror.view(mirror.spec._replace(storage="texture"))
        self.direct = _make_external_tensor(template, Resource(texture, 0, 0), _DirectTexture(mirror.backend, texture))
        is_normalized = texture.dtype.kind == "u" and not texture.is_integer
        prefix = texture.dtype.kind if texture.is_integer else ""
        self.defines = (
            ("texel_t", f"{prefix}vec4"),
            ("sampler_t", f"{prefix}sampler2D"),
            ("image_t", f"{prefix}image2D"),
            ("TEXTURE_MAX", np.iinfo(texture.dtype).max if is_normalized else 1),
            ("TEXTURE_HALF", texture.dtype == FLOAT16),
        )

    def supports_direct_access(self, shape: Shape, dtype: DType, writes: bool) -> bool:
        """Whether `direct` can replace a view of the tensor as a batch of images with `shape` and `dtype`."""
        has_same_spec = shape == (1, *self.direct.shape) and dtype == self.direct.dtype
        return has_same_spec and (self.texture.shader_writable or not writes)

    def before_use(self, reads: bool, writes: bool) -> None:
        if writes:
            self.texture.check_usable(writes)
        if reads:
            self._dispatch_copy("frames/load_texture.comp", self.direct, self._mirror, self._mirror.spec.quads)

    def after_write(self) -> None:
        texture = self.texture
        if texture.shader_writable:
            self._dispatch_copy("frames/store_texture.comp", self._mirror, self.direct, texture.width * texture.height)
        else:
            assert self._mirror.allocation.resource is not None
            texture.copy_from(self._mirror.allocation.resource)

    def _dispatch_copy(self, shader: str, source: Tensor, target: Tensor, threads: int) -> None:
        spec = source.spec

        def body(recorder: Recorder, tensors: list[Tensor]) -> list[Tensor]:
            recorder.dispatch(
                shader,
                reads={"x": tensors[0]},
                writes={"y": tensors[1]},
                defines={**dict(self.defines), "CHANNELS": spec.shape[2]},
                params={"width": Divisor(spec.shape[1]), "size": spec.size},
                threads=threads,
            )
            return []

        source.backend.call((shader, self.defines), body, [source, target])
