"""The public backend: a runtime, with the operations that need plans, kernels or the compiler."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from glbackend import functional
from glbackend.core.tensor import Tensor
from glbackend.eager.compiled import CompiledFunction
from glbackend.eager.indexing import assign_index, index_tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.strided.copy import record_copy
from glbackend.executions.strided.scatter import record_scatter
from glbackend.gl.attached import AttachedContext
from glbackend.gl.context import in_context_scope
from glbackend.gl.device import Device
from glbackend.gl.discovery import list_devices, open_context
from glbackend.runtime.device_errors import NO_CHECKS, ErrorChecks
from glbackend.runtime.external import wrap_external_object
from glbackend.runtime.pending import Download
from glbackend.runtime.plan import BasePlan, Plan, PlanBody
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import GenericCall, Runtime
from glbackend.runtime.symbolic.cache import SymbolicPlanCache
from glbackend.runtime.views import TensorView, check_writable, resolve_view

# A network of eager calls has several fixed shapes for each function, which do not repay a symbolic plan.
_CONCRETE_SHAPE_COUNT = 8


class GLBackend(Runtime):
    """Owns a headless OpenGL context, its memory and a cache of compiled programs. A `with` block closes it.

    Args:
        device: An index, part of a name, or an entry of `GLBackend.devices()`. The default is the first GPU, or else
            a software renderer.
        checked: Whether to run in the slow validation mode, which raises `CheckError` for out-of-bounds accesses and
            missing barriers. The default is off, unless the environment variable GLBACKEND_CHECKED is 1.
        memory_limit: The maximum number of bytes for all tensors. The default is the device's memory plus three
            quarters of the host's.

    Raises:
        DriverError: There is no driver with OpenGL 4.3.
        InvalidArgumentError: No device matches `device`, or `memory_limit` is not a positive number.
    """

    record_copy = staticmethod(record_copy)
    record_scatter = staticmethod(record_scatter)
    #: What the operators of this backend's tensors call.
    tensor_functions: ClassVar[Mapping[str, Any]] = {
        **{name: getattr(functional, name) for name in functional.__all__},
        "index": index_tensor,
        "assign_index": assign_index,
    }

    def __init__(
        self, device: Device | int | str | None = None, *, checked: bool | None = None, memory_limit: int | None = None
    ) -> None:
        super().__init__(open_context(device), checked, memory_limit)

    @classmethod
    def attach(cls, *, checked: bool | None = None, memory_limit: int | None = None) -> GLBackend:
        """Create a backend in the current OpenGL context, whichever toolkit created that.

        The backend can `wrap` the application's textures and buffers. It works wherever the context is current, and
        leaves the context's state unchanged.

        Args:
            checked: As for `GLBackend`.
            memory_limit: As for `GLBackend`.

        Returns:
            The attached backend.

        Raises:
            DriverError: No context is current, or it lacks OpenGL 4.3.
        """
        backend = cls.__new__(cls)
        Runtime.__init__(backend, AttachedContext(), checked, memory_limit)
        return backend

    @staticmethod
    def devices() -> list[Device]:
        """List the devices.

        Returns:
            The devices with OpenGL 4.3 or later.

        Raises:
            DriverError: There is none.
        """
        return list_devices()

    @in_context_scope
    def wrap(
        self,
        source: object,
        shape: Iterable[int] | int | None = None,
        dtype: DTypeLike | None = None,
        *,
        offset: int = 0,
        kind: Literal["texture", "buffer"] | None = None,
    ) -> Tensor:
        """Create a tensor that reads and writes an application's texture or buffer.

        Args:
            source: A moderngl `Texture` or `Buffer`, or the GL name of a 2-D texture or a buffer.
            shape: A buffer's shape. The default is one axis, to the buffer's end.
            dtype: A buffer's data type. The default is float32.
            offset: Where a buffer's data starts, in bytes.
            kind: What a GL name stands for, if the application has both a texture and a buffer with that name.
                `shape`, `dtype` and `offset` imply a buffer.

        Returns:
            The tensor. A texture gives [height, width, channels] in its own data type, with row 0 first.

        Raises:
            InvalidArgumentError: The backend is not attached, `source` is invalid or ambiguous, or the shape does
                not fit.
            UnsupportedError: The texture's format is not supported.
        """
        return wrap_external_object(self, source, shape, dtype, offset, kind)

    def compile(
        self, function: Callable[..., Any], *, precision: Literal["fp32", "fp16"] = "fp32"
    ) -> Callable[..., Any]:
        """Trace a function of tensors into a graph, which is fused and planned like a model.

        Captured tensors are read in each call, and captured arrays are constants. A change to any other captured
        value traces again; pass a number that varies as a `Scalar`.

        Args:
            function: A function or method that computes with `functional` and with tensors' operators.
            precision: With "fp16", constant weights and the activations between matrix multiplications and
                convolutions are stored as float16.

        Returns:
            A function with the same arguments and results.

        Raises:
            InvalidArgumentError: `function` is not callable, or `precision` is unknown.
        """
        return CompiledFunction(self, function, precision)

    @in_context_scope
    def write(self, tensor: Tensor, array: ArrayLike) -> None:
        """Replace a tensor's data.

        Args:
            tensor: A tensor of this backend. A view writes through to its base.
            array: The data, with the tensor's shape and dtype.

        Raises:
            InvalidArgumentError: The shape or dtype differs, or the tensor is read-only.
        """
        self.check_ownership([tensor])
        check_writable(tensor)
        array = np.asarray(array)
        if array.shape != tensor.shape or array.dtype.newbyteorder("=") != tensor.dtype:
            raise InvalidArgumentError(
                f"cannot write an array of {array.dtype.name}{list(array.shape)} into {tensor.spec}: "
                "expected the same shape and dtype"
            )
        self._fill_tensor(tensor, array)

    def _fill_tensor(self, tensor: Tensor, array: NDArray[Any]) -> None:
        is_uploadable = (
            not isinstance(tensor, TensorView) and tensor.spec.is_contiguous and not tensor.allocation.external
        )
        staging = tensor if is_uploadable else self.allocate(tensor.spec.to_contiguous())
        self._upload_array(staging, array)
        if staging is not tensor:
            self._copy_elements(staging, tensor)

    def start_read(self, tensors: Iterable[Tensor], error_checks: ErrorChecks = NO_CHECKS) -> Download:
        """Start a download that raises the errors of `tensors` and of `error_checks`, inside the context scope."""
        tensors = list(tensors)
        self.check_ownership(tensors)
        return Download(
            self.queue,
            self.transfers,
            self.device_errors,
            self.host_pool,
            [self._make_downloadable(x) for x in tensors],
            error_checks,
        )

    def _make_downloadable(self, tensor: Tensor) -> Tensor:
        tensor = resolve_view(tensor)
        if tensor.allocation.external:
            return self.clone(tensor)
        return (
            tensor
            if tensor.spec.is_contiguous
            else self.call(_record_contiguous, _record_contiguous, [tensor], True)[0]
        )

    def clone(self, tensor: Tensor) -> Tensor:
        """Copy a tensor on the device.

        Args:
            tensor: A tensor of this backend.

        Returns:
            A new contiguous buffer tensor with the same values.

        Raises:
            InvalidArgumentError: The tensor belongs to another backend.
        """
        self.check_ownership([tensor])
        if isinstance(tensor, TensorView) and tensor.spec.is_contiguous:
            return tensor.gather_elements()
        return self.call(_record_clone, _record_clone, [resolve_view(tensor)], True)[0]

    def copy(self, source: Tensor, target: Tensor) -> None:
        """Copy on the device, between any storages and packings.

        Args:
            source: The tensor to read.
            target: The tensor to write, of the same shape and dtype. A view writes through to its base.

        Raises:
            InvalidArgumentError: The shapes or dtypes differ, or `target` is read-only.
        """
        self.check_ownership([source, target])
        check_writable(target)
        if source.spec.to_contiguous() != target.spec.to_contiguous():
            raise InvalidArgumentError(
                f"cannot copy source {source.spec} into target {target.spec}: expected the same shape and dtype"
            )
        self._copy_elements(resolve_view(source), target)

    def _copy_elements(self, source: Tensor, target: Tensor) -> None:
        if isinstance(target, TensorView):
            target.scatter_elements(source)
        elif source.allocation is not target.allocation:
            target.allocation.error_checks = NO_CHECKS
            self.call(_record_copy, _record_copy, [source, target], True)
            target.allocation.version += 1

    def call(
        self,
        key: Hashable,
        body: PlanBody,
        inputs: Sequence[Tensor],
        is_generic: bool = False,
        make_generic: Callable[[], GenericCall] | None = None,
    ) -> list[Tensor]:
        """Run the cached plan for `key` and the specs of `inputs`. On a cache miss, `body` records it.

        `is_generic` says that `key` determines `body` whatever the specs, so that a symbolic plan may serve them.
        If `key` holds sizes, `make_generic` returns an equivalent call for which that is true.
        """
        exact_key = (key, *[tensor.spec for tensor in inputs])
        plan: BasePlan | None = self._plans.get_if_present(exact_key)
        if plan is None:
            create_plan = functools.partial(self._create_plan, key, body, inputs, is_generic, make_generic)
            plan = self.context.call(self._plans.get_or_create, exact_key, create_plan)
        return plan(inputs)

    def _create_plan(
        self,
        key: Hashable,
        body: PlanBody,
        inputs: Sequence[Tensor],
        is_generic: bool,
        make_generic: Callable[[], GenericCall] | None,
    ) -> BasePlan:
        if is_generic or make_generic:
            step_key, step_body, *arrays = make_generic() if make_generic else (key, body)

            def record_step(recorder: Recorder, operands: list[Any]) -> list[Tensor]:
                return recorder.record_step(step_key, step_body, operands)

            count = 1 if key is _record_contiguous else _CONCRETE_SHAPE_COUNT  # a model's outputs are downloaded so
            if instantiation := self.symbolic_plans.instantiate(step_key, record_step, [*inputs, *arrays], count):
                return instantiation[0]  # a plan of one step has one stage, and so has not run yet
        return Plan(self, [x.spec for x in inputs], body, has_dynamic_shapes=True)

    @functools.cached_property
    def symbolic_plans(self) -> SymbolicPlanCache:
        """Those of `call`."""
        return SymbolicPlanCache(self, self.arena, True)

    def close(self) -> None:
        """Free the context and all its objects. Its tensors and sessions raise `GLBackendError` from then on."""
        super().close()
        self.symbolic_plans.clear()


def _record_contiguous(recorder: Recorder, tensors: list[Tensor]) -> list[Tensor]:
    return [recorder.convert(tensors[0])]


def _record_clone(recorder: Recorder, tensors: list[Tensor]) -> list[Tensor]:
    copy = recorder.scratch(tensors[0].spec.to_contiguous())
    recorder.copy(tensors[0], copy)
    return [copy]


def _record_copy(recorder: Recorder, tensors: list[Tensor]) -> list[Tensor]:
    recorder.copy(*tensors)
    return []
