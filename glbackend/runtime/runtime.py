"""The services that a backend runs on its context."""

from __future__ import annotations

import contextlib
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from glbackend.core.lru_cache import LRUCache
from glbackend.core.spec import DTYPES, FLOAT32, MAX_RANK, Storage, TensorSpec, make_spec
from glbackend.core.symbolic.array import SymbolicArray
from glbackend.core.tensor import Tensor, make_virtual_tensor
from glbackend.core.trace_scope import UNTRACED_READS
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.gl.context import Context, in_context_scope
from glbackend.gl.dispatch import Dispatch, Kernel
from glbackend.gl.memory import Pool
from glbackend.gl.memory_limit import get_memory_limit
from glbackend.gl.programs import Program, ProgramCache
from glbackend.gl.queue import Queue
from glbackend.gl.timers import NodeProfiler, Profiler
from glbackend.gl.transfers import MappedTransfers, Transfers
from glbackend.gl.uniforms import UniformPool
from glbackend.gl.validation import Validator, configure_device
from glbackend.runtime.device_errors import NO_CHECKS, DeviceErrorTracker, ErrorChecks
from glbackend.runtime.host_pool import HostPool
from glbackend.runtime.memory_planner import Arena
from glbackend.runtime.pending import Download, Pending
from glbackend.shader import source as glsl
from glbackend.shader.kernel import ShaderVariant, build_kernel
from glbackend.shader.tuning import Tuning, load_best_configs

_MAX_CACHED_PLANS = 512
_TRANSFER_SHADER = "lib/transfer.comp"


class GenericCall(NamedTuple):
    """The form of a call whose `key` has no sizes. `body` takes the input tensors, followed by `integers`."""

    key: Hashable
    body: Callable[[Any, list[Any]], Sequence[Tensor]]
    integers: SymbolicArray


class Runtime(ABC):
    """A context with its program cache, memory pool, queue, transfers and plan cache. `GLBackend` completes it."""

    def __init__(self, context: Context, checked: bool | None, memory_limit: int | None) -> None:
        self.context = context
        # At exit the process frees it all, and the driver may already be gone.
        weakref.finalize(self, self.context.close).atexit = False
        self._create_services(os.environ.get("GLBACKEND_CHECKED") == "1" if checked is None else checked, memory_limit)

    @in_context_scope
    def _create_services(self, checked: bool, memory_limit: int | None) -> None:
        context = self.context
        self.device = context.device = configure_device(context, checked)
        self.programs = ProgramCache(context)
        self.pool = Pool(context, get_memory_limit(context, memory_limit))
        self.host_pool = HostPool()
        self.queue = Queue(context)
        self.uniforms = UniformPool(self.queue)
        if checked:
            self.queue.validator = Validator(self.queue, self.pool)
        self.transfers = self._create_transfers()
        self.arena = Arena(self.pool)
        self.device_errors = DeviceErrorTracker(self.transfers, self.tensor)
        self.tuning = Tuning(load_best_configs(self.device))
        self._kernels: dict[ShaderVariant, Kernel] = {}
        self._plans: LRUCache[Any] = LRUCache(_MAX_CACHED_PLANS)

    def _create_transfers(self) -> Transfers:
        if self.device.software or "GL_ARB_buffer_storage" not in self.device.extensions:
            return Transfers(self.queue)
        return MappedTransfers(self.queue, Program(self.context, glsl.read_source(_TRANSFER_SHADER), _TRANSFER_SHADER))

    @in_context_scope
    def tensor(
        self,
        array: ArrayLike,
        storage: Storage = "buffer",
        *,
        packing: int | None = None,
        packed_axis: int | None = None,
    ) -> Tensor:
        """Upload an array into a new tensor of the same shape and dtype.

        Args:
            array: The data. It may be changed as soon as the call returns.
            storage: "buffer" for an SSBO, or "image" for an RGBA texture.
            packing: How many elements of `packed_axis` are stored side by side: 1, 4, 8 or 16. The default is 1 for a
                buffer without a `packed_axis`, and otherwise 4.
            packed_axis: The packed axis. An image's default is axis 1.

        Returns:
            The new tensor.

        Raises:
            InvalidArgumentError: An argument is invalid.
            UnsupportedError: The dtype, the rank or the size is past a limit.
            OutOfMemoryError: The device is full, or `memory_limit` is reached.
        """
        array = np.asarray(array)
        has_default_layout = storage == "buffer" and packing is None and packed_axis is None
        if has_default_layout and array.dtype in DTYPES and array.ndim <= MAX_RANK:
            tensor = make_virtual_tensor(self, TensorSpec(array.shape, array.dtype))
            self.pool.assign_resource(tensor.allocation)
            self._upload_array(tensor, array)
        else:
            tensor = self.empty(array.shape, array.dtype, storage, packing=packing, packed_axis=packed_axis)
            self._fill_tensor(tensor, array)
        return tensor

    def empty(
        self,
        shape: Iterable[int] | int,
        dtype: DTypeLike = FLOAT32,
        storage: Storage = "buffer",
        *,
        packing: int | None = None,
        packed_axis: int | None = None,
    ) -> Tensor:
        """Allocate a tensor with undefined contents.

        Args:
            shape: The sizes of its axes.
            dtype: Its data type.
            storage: "buffer" for an SSBO, or "image" for an RGBA texture.
            packing: How many elements of `packed_axis` are stored side by side: 1, 4, 8 or 16. The default is 1 for a
                buffer without a `packed_axis`, and otherwise 4.
            packed_axis: The packed axis. An image's default is axis 1.

        Returns:
            The new tensor.

        Raises:
            InvalidArgumentError: An argument is invalid.
            UnsupportedError: The dtype, the rank or the size is past a limit.
            OutOfMemoryError: The device is full, or `memory_limit` is reached.
        """
        return self.allocate(make_spec(shape, dtype, storage, packing, packed_axis))

    @in_context_scope
    def allocate(self, spec: TensorSpec) -> Tensor:
        """Return a tensor of `spec` with undefined contents."""
        tensor = make_virtual_tensor(self, spec)
        self.pool.assign_resource(tensor.allocation)
        return tensor

    def _upload_array(self, tensor: Tensor, array: NDArray[Any]) -> None:
        tensor.allocation.error_checks = NO_CHECKS
        tensor.allocation.version += 1
        if array.size:
            self.transfers.upload(tensor.allocation, np.ascontiguousarray(array, tensor.dtype))

    @in_context_scope
    def read(self, tensors: Iterable[Tensor]) -> list[NDArray[Any]]:
        """Download tensors, with one wait for all of them.

        Args:
            tensors: Tensors of this backend.

        Returns:
            A new array for each tensor.

        Raises:
            InvalidArgumentError: A tensor belongs to another backend, or derives from an out-of-range index.
        """
        download = self.start_read(tensors)
        download.finish()
        return download.arrays

    @in_context_scope
    def read_async(self, tensors: Iterable[Tensor]) -> Pending:
        """Start to download the values that tensors have once the work queued so far is done.

        Args:
            tensors: Tensors of this backend.

        Returns:
            A `Pending` whose result is a new array for each tensor.

        Raises:
            InvalidArgumentError: A tensor belongs to another backend.
        """
        download = self.start_read(tensors)
        return Pending(download, download.arrays)

    # `GLBackend` implements the rest, which needs plans or the kernels of a higher layer.

    record_copy: Callable[..., None]  # see executions/strided/copy.py
    record_scatter: Callable[..., None]  # see executions/strided/scatter.py

    @abstractmethod
    def call(
        self,
        key: Hashable,
        body: Callable[[Any, list[Tensor]], Sequence[Tensor]],
        inputs: Sequence[Tensor],
        is_generic: bool = False,
        make_generic: Callable[[], GenericCall] | None = None,
    ) -> list[Tensor]: ...

    @abstractmethod
    def write(self, tensor: Tensor, array: ArrayLike) -> None: ...

    @abstractmethod
    def copy(self, source: Tensor, target: Tensor) -> None: ...

    @abstractmethod
    def clone(self, tensor: Tensor) -> Tensor: ...

    @abstractmethod
    def start_read(self, tensors: Iterable[Tensor], error_checks: ErrorChecks = NO_CHECKS) -> Download: ...

    @abstractmethod
    def _fill_tensor(self, tensor: Tensor, array: NDArray[Any]) -> None: ...

    def get_kernel(self, variant: ShaderVariant) -> Kernel:
        """Return the cached kernel for `variant`, and start to compile it if it is new."""
        kernel = self._kernels.get(variant)
        if kernel is None:
            kernel = self._kernels[variant] = build_kernel(variant, self.device, self.programs)
        return kernel

    def check_ownership(self, tensors: Iterable[object]) -> None:
        """Raise unless all `tensors` belong to this backend. During tracing, note them as read outside the graph."""
        for tensor in tensors:
            if not isinstance(tensor, Tensor):
                raise InvalidArgumentError(f"expected a Tensor from backend.tensor(), not {type(tensor).__name__}")
            if tensor.backend is not self:
                raise InvalidArgumentError(f"{tensor!r} belongs to another backend")
            if (reads := UNTRACED_READS.get()) is not None:
                reads.append(tensor)

    @in_context_scope
    def finish(self) -> None:
        """Wait until the device has done all queued work."""
        self.queue.finish()

    @contextlib.contextmanager
    def profile(self, *, by_node: bool = False) -> Iterator[list[tuple[Dispatch, float]]]:
        """Time the dispatches of a `with` block on the device.

        Args:
            by_node: Whether to time all dispatches of a model's node together, under the first of them.

        Yields:
            A list that, after the block, holds each dispatch with its time in seconds.
        """
        timings: list[tuple[Dispatch, float]] = []
        with self.context:
            profiler = self.queue.profiler = (NodeProfiler if by_node else Profiler)(self.context)
            try:
                yield timings
            finally:
                self.queue.profiler = None
                timings += profiler.collect()

    @property
    def closed(self) -> bool:
        """Whether `close` was called."""
        return self.context.closed

    def close(self) -> None:
        """Free the context and all its objects. Its tensors and sessions raise `GLBackendError` from then on."""
        self.context.close(before=self.transfers.close)
        self._plans.clear()
        self._kernels.clear()
        self.programs.clear()
        self.host_pool = HostPool()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("backends and tensors live in one process and cannot be pickled; send tensor.numpy()")

    def __repr__(self) -> str:
        return f"<GLBackend on {self.device.name}{', closed' if self.closed else ''}>"
