"""Buffers and textures, and the pool that recycles them."""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, Protocol

from glbackend.errors import OutOfMemoryError, UnsupportedError
from glbackend.gl import api, labels, state
from glbackend.gl.context import Context

MAX_BYTES = 2**31 - 2**16  # drivers address a buffer with signed 32-bit offsets
_MAX_IDLE_BYTES = 2**30  # a pool with more idle memory than this frees the excess before it creates a resource
_MAX_IDLE_AGE = 1024  # in allocations; a size class that none of them requested is freed when another is created
_NO_CHECKS: frozenset[Any] = frozenset()
_TEXTURE_TYPES = {8: "f1", 16: "f2", 32: "f4"}


class ImageShape(NamedTuple):
    """The dimensions of an RGBA texture."""

    width: int
    height: int
    bits: int  # of each of a texel's four components


class Resource:
    """A GL buffer or texture."""

    __slots__ = ("buffer_textures", "handle", "nbytes", "size_class")

    def __init__(self, handle: Any, size_class: int | ImageShape, nbytes: int) -> None:
        self.handle = handle  # moderngl's object, or an `ExternalTexture`
        self.size_class = size_class  # resources of one size class are interchangeable
        self.nbytes = nbytes
        self.buffer_textures: dict[str, BufferTexture] = {}  # over the whole buffer, by format


class BufferTexture:
    """A buffer texture, through which shaders access a range of a buffer as an image."""

    def __init__(self, context: Context, buffer: Resource, image_format: str, offset: int, nbytes: int) -> None:
        self._context, gl = context, context.gl
        self.name = gl.generate_object("Textures")
        self._release = functools.partial(gl.delete_object, "Textures", self.name)
        context.objects.add(self._release)
        gl.BindTexture(api.TEXTURE_BUFFER, self.name)
        labels.label_object(context, labels.TEXTURE, self.name)
        gl.TexBufferRange(api.TEXTURE_BUFFER, api.IMAGE_FORMATS[image_format], buffer.handle.glo, offset, nbytes)

    def __del__(self) -> None:
        if hasattr(self, "_release"):  # KeyboardInterrupt may have ended __init__ early
            self._context.pending_releases.append(self._release)


class ExternalResource(Protocol):
    """Synchronises an allocation with an application's object, which may change between any two calls."""

    def before_use(self, reads: bool, writes: bool) -> None:
        """Called before a run that uses the allocation."""

    def after_write(self) -> None:
        """Called after a run that wrote the allocation, and after a full barrier."""


class Allocation:
    """The memory of a tensor. Without a resource it is virtual, and a command list binds it to a buffer range."""

    __slots__ = ("_pool", "error_checks", "external", "image", "nbytes", "resource", "version")

    def __init__(self, nbytes: int, image: ImageShape | None = None) -> None:
        self.nbytes = nbytes
        self.image = image
        self.resource: Resource | None = None
        self.external: ExternalResource | None = None
        self.error_checks: frozenset[Any] = _NO_CHECKS  # of the replays that its contents derive from
        self.version = 0  # increases with each write by the user, so that views can detect a stale snapshot
        self._pool: Pool | None = None

    def swap_resources(self, other: Allocation) -> None:
        """Exchange resources. Command lists that use either allocation must be rebuilt."""
        self.nbytes, other.nbytes = other.nbytes, self.nbytes
        self.resource, other.resource = other.resource, self.resource

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("a tensor lives in one process and cannot be pickled; send tensor.numpy()")

    def __del__(self) -> None:
        try:
            if self._pool is not None and self.resource is not None:
                self._pool.released_resources.append(self.resource)
        except AttributeError:  # KeyboardInterrupt was raised before __init__ completed
            pass


@functools.lru_cache(maxsize=4096)
def round_to_size_class(nbytes: int) -> int:
    """Round up by at most an eighth, so that similar sizes share buffers."""
    step = 1 << max(8, nbytes.bit_length() - 4)
    return min(-(-nbytes // step) * step, max(nbytes, MAX_BYTES))


class Pool:
    """Allocates resources, and recycles each when its `Allocation` is garbage-collected."""

    def __init__(self, context: Context, limit: float) -> None:
        self._context = context
        self.limit = limit  # on `allocated_bytes`
        self.released_resources: deque[Resource] = deque()  # finalizers append here, from any thread
        self._idle: defaultdict[int | ImageShape, list[Resource]] = defaultdict(list)
        self._idle_bytes = 0
        self._request_count = 0
        self._last_requests: dict[int | ImageShape, int] = {}  # the request count at each size class's latest request
        # Without these references, collecting an Allocation in a cycle would also finalise its buffer textures.
        self._resources: set[Resource] = set()
        self.allocated_bytes = 0
        # The second argument is whether the resource is newly created.
        self.on_resource_assigned: Callable[[Resource, bool], None] | None = None

    def allocate(self, nbytes: int, image: ImageShape | None = None) -> Allocation:
        allocation = Allocation(nbytes, image)
        self.assign_resource(allocation)
        return allocation

    def assign_resource(self, allocation: Allocation) -> None:
        """Give a virtual allocation its own resource, recycled or new."""
        if is_new := not (self.assign_idle_resource(allocation) or self._assign_larger_resource(allocation)):
            size_class = allocation.image or round_to_size_class(allocation.nbytes)
            self._free_idle_resources(self._find_stale_classes())
            try:
                resource = self._create_resource(size_class)
            except OutOfMemoryError:
                self.trim()
                resource = self._create_resource(size_class)
            allocation.resource, allocation._pool = resource, self
        if self.on_resource_assigned and allocation.resource:
            self.on_resource_assigned(allocation.resource, is_new)

    def assign_idle_resource(self, allocation: Allocation) -> bool:
        """Give a virtual allocation an idle resource, and return whether there was one.

        It makes no GL call, so it needs only the context's lock.
        """
        self._collect_released()
        return self._take_resource(allocation, allocation.image or round_to_size_class(allocation.nbytes))

    def _assign_larger_resource(self, allocation: Allocation) -> bool:
        """Settle for an idle buffer of a larger size class, so that sizes that vary need few buffers."""
        nbytes = allocation.nbytes
        size_classes = [x for x, idle in self._idle.items() if idle and type(x) is int and nbytes < x <= 2 * nbytes]
        return bool(size_classes) and not allocation.image and self._take_resource(allocation, min(size_classes))

    def _take_resource(self, allocation: Allocation, size_class: int | ImageShape) -> bool:
        self._last_requests[size_class] = self._request_count = self._request_count + 1
        if not (idle := self._idle.get(size_class)):
            return False
        resource = idle.pop()
        self._idle_bytes -= resource.nbytes
        allocation.resource, allocation._pool = resource, self
        return True

    def check_fits(self, nbytes: int) -> None:
        """Raise if `nbytes` exceeds the limit. Drivers overcommit, so the process would be killed before they fail."""
        if nbytes > self.limit:
            raise OutOfMemoryError(f"tensors would take {nbytes:,} bytes, over the memory limit of {self.limit:,}")

    def trim(self) -> None:
        """Free every idle resource."""
        self._collect_released()
        self._free_idle_resources(list(self._idle))

    def _find_stale_classes(self) -> list[int | ImageShape]:
        """Return the idle size classes that are too old, and the least recently requested beyond the idle limit."""
        remaining_bytes = min(_MAX_IDLE_BYTES, max(self.allocated_bytes // 2, _MAX_IDLE_BYTES // 16))
        stale_classes = []
        for size_class in sorted(self._idle, key=lambda x: -self._last_requests.get(x, 0)):
            nbytes = sum(resource.nbytes for resource in self._idle[size_class])
            if nbytes > remaining_bytes or self._last_requests.get(size_class, 0) < self._request_count - _MAX_IDLE_AGE:
                stale_classes.append(size_class)
            else:
                remaining_bytes -= nbytes
        return stale_classes

    def _free_idle_resources(self, size_classes: list[int | ImageShape]) -> None:
        for size_class in size_classes:
            self._last_requests.pop(size_class, None)
            resources = self._idle.pop(size_class)  # first, so that an interrupt leaves no deleted resource idle
            self.allocated_bytes -= (nbytes := sum(resource.nbytes for resource in resources))
            self._idle_bytes -= nbytes
            for resource in resources:
                resource.buffer_textures.clear()
                self._resources.remove(resource)
                self._context.delete_object(resource.handle.release)
        self._context.run_pending_releases()

    def _collect_released(self) -> None:
        while self.released_resources:
            resource = self.released_resources.popleft()
            self._idle[resource.size_class].append(resource)
            self._idle_bytes += resource.nbytes

    def _create_resource(self, size_class: int | ImageShape) -> Resource:
        context = self._context
        nbytes = (
            size_class.width * size_class.height * size_class.bits // 2
            if isinstance(size_class, ImageShape)
            else size_class
        )
        if nbytes > MAX_BYTES:
            raise UnsupportedError(f"a tensor of {nbytes:,} bytes is over the limit of {MAX_BYTES:,}")
        self.check_fits(self.allocated_bytes + nbytes)
        handle: Any
        if isinstance(size_class, ImageShape):
            with state.bind_pixel_unpack_buffer(context.gl, 0):
                handle = context.moderngl.texture(
                    (size_class.width, size_class.height), 4, dtype=_TEXTURE_TYPES[size_class.bits]
                )
        else:
            handle = context.moderngl.buffer(reserve=nbytes)
        try:
            context.check_error(f"allocating {nbytes:,} bytes")
        except BaseException:
            handle.release()
            raise
        context.objects.add(handle.release)
        labels.label_object(
            context, labels.TEXTURE if isinstance(size_class, ImageShape) else labels.BUFFER, handle.glo
        )
        self.allocated_bytes += nbytes
        resource = Resource(handle, size_class, nbytes)
        self._resources.add(resource)
        return resource
