"""The base class of executions."""

from __future__ import annotations

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import GLBackendError, InvalidArgumentError
from glbackend.gl.dispatch import Dispatch
from glbackend.runtime.device_errors import NO_CHECKS
from glbackend.runtime.memory_planner import Arena
from glbackend.runtime.plan import Plan
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.views import TensorView, begin_write, commit_write

_ResizeMethod = Callable[["Execution", Sequence[Tensor], Sequence[Tensor]], None]


class Execution(Recorder, ABC):
    """An operator in two stages: `onResize` once for each shape, and `onExecute` for every run.

    A subclass implements `output_specs`, and an `onResize` that declares its work with `dispatch`, `scratch`,
    `constant`, `apply` and `choose`. This class validates the tensors, compiles the shaders, plans the memory and
    inserts the barriers.

    Args:
        backend: The backend that owns the tensors.

    Attributes:
        input_count: The number of inputs, or None if it varies.
        any_layout: Whether `onResize` supports every storage and packing. If not, it sees only contiguous buffers.
    """

    input_count: ClassVar[int | None] = None
    any_layout: ClassVar[bool] = False

    def __init__(self, backend: Runtime) -> None:
        super().__init__(backend)
        self._is_recording = False
        self._resized_plan: Plan | None = None
        self._resized_specs: list[TensorSpec] = []
        self._resized_input_count = 0

    def __init_subclass__(cls) -> None:
        if inspect.isfunction(on_resize := cls.__dict__.get("onResize")):
            cls.onResize = _wrap_on_resize(on_resize)  # type: ignore[method-assign]

    @abstractmethod
    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        """Compute the specs of the outputs. It must be a pure function.

        Args:
            inputs: The specs of the inputs.

        Returns:
            The spec of each output.

        Raises:
            InvalidArgumentError: The inputs are invalid for this operator.
        """

    @abstractmethod
    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Prepare the programs, temporary tensors and workgroup counts for tensors with these specs.

        Args:
            inputs: The input tensors.
            outputs: The output tensors, in any storage and packing.

        Raises:
            InvalidArgumentError: The inputs are invalid, or the outputs do not match `output_specs`.
            DriverError: A shader does not compile.
        """

    def onExecute(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Bind the tensors and queue the dispatches.

        Args:
            inputs: Any tensors with the specs that `onResize` got.
            outputs: The tensors to write, likewise.

        Raises:
            InvalidArgumentError: A spec differs, or an output shares its memory with another of the tensors.
            GLBackendError: `onResize` was not called.
        """
        if self._resized_plan is None:
            raise GLBackendError(f"call {self._class_name}.onResize before onExecute")
        inputs, outputs = self._list_tensors(inputs), self._list_tensors(outputs)
        tensors = inputs + outputs
        self.backend.check_ownership(tensors)
        specs = [tensor.spec for tensor in tensors]
        if specs != self._resized_specs or len(inputs) != self._resized_input_count:
            raise InvalidArgumentError(
                f"{self._class_name} was resized for {_format_specs(self._resized_specs)} "
                f"but is given {_format_specs(specs)}"
            )
        written = list(map(begin_write, outputs))
        allocations = [tensor.allocation for tensor in (*inputs, *written)]
        if any(allocations.count(tensor.allocation) > 1 for tensor in written):
            if self._are_output_views(inputs, outputs):
                return
            raise InvalidArgumentError(f"an output of {self._class_name} shares its memory with another of its tensors")
        for tensor in written:
            tensor.allocation.error_checks = NO_CHECKS
        self.backend.context.call(self._resized_plan.replay, allocations)
        for output, values in zip(outputs, written, strict=True):
            commit_write(output, values)

    def get_output_views(self, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        """Return the outputs as views of `inputs` if there is nothing to compute, and otherwise None."""
        return None

    def outputs_for(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Allocate the outputs.

        Args:
            inputs: The input tensors.

        Returns:
            Tensors with undefined contents. Where there is nothing to compute, an output may be the input itself.

        Raises:
            InvalidArgumentError: The inputs are invalid for this operator.
        """
        inputs = self._list_tensors(inputs)
        specs = self._compute_output_specs(inputs)
        # A view's snapshot must not become an output, which the caller may write.
        aliases = None if any(isinstance(x, TensorView) for x in inputs) else self.get_output_views(inputs)
        return aliases or [self.backend.allocate(spec) for spec in specs]

    def record(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], has_dynamic_shapes: bool) -> list[Dispatch]:
        """Return the dispatches that `onResize` declares for exactly these tensors."""
        self.dispatches, self._is_recording, self.has_dynamic_shapes = [], True, has_dynamic_shapes
        try:
            if self.any_layout:
                self.onResize(inputs, outputs)
            else:
                contiguous_outputs = [
                    y if y.spec.is_contiguous else self.scratch(y.spec.to_contiguous()) for y in outputs
                ]
                self.onResize([self.convert(x) for x in inputs], contiguous_outputs)
                for written, output in zip(contiguous_outputs, outputs, strict=True):
                    if written is not output:
                        self.copy(written, output)
            return self.dispatches
        finally:
            self._is_recording = False

    @property
    def _class_name(self) -> str:
        return type(self).__name__

    def _list_tensors(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        if isinstance(tensors, Tensor):
            raise InvalidArgumentError(f"{self._class_name} takes lists of tensors: write [x] for x")
        return list(tensors)

    def _compute_output_specs(self, inputs: Sequence[Tensor]) -> list[TensorSpec]:
        self.backend.check_ownership(inputs)
        if self.input_count not in (None, len(inputs)):
            raise InvalidArgumentError(f"{self._class_name} takes {self.input_count} input(s), not {len(inputs)}")
        return self.output_specs([tensor.spec for tensor in inputs])

    def _are_output_views(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bool:
        views = self.get_output_views(inputs) or []
        return [(view.allocation, view.spec) for view in views] == [(y.allocation, y.spec) for y in outputs]

    def _create_plan(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._resized_plan = None
        inputs, outputs = self._list_tensors(inputs), self._list_tensors(outputs)
        expected = self._compute_output_specs(inputs)
        self.backend.check_ownership(outputs)
        if [spec.to_contiguous() for spec in expected] != [tensor.spec.to_contiguous() for tensor in outputs]:
            given = _format_specs([tensor.spec for tensor in outputs])
            raise InvalidArgumentError(
                f"{self._class_name} gives {_format_specs(expected)} here, but its outputs are {given}"
            )
        self._resized_specs = [tensor.spec for tensor in (*inputs, *outputs)]
        self._resized_input_count = input_count = len(inputs)

        def body(recorder: Recorder, tensors: list[Tensor]) -> list[Tensor]:
            recorder.apply_all(self, tensors[:input_count], tensors[input_count:])
            return []

        context = self.backend.context
        plan = context.call(Plan, self.backend, self._resized_specs, body, Arena(self.backend.pool))
        context.call(plan.build_command_list)
        self._resized_plan = plan


def _wrap_on_resize(on_resize: _ResizeMethod) -> Any:
    """Wrap a subclass's `onResize`: a user's call prepares the execution, which calls back to collect dispatches."""

    @functools.wraps(on_resize)
    def resize(self: Execution, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        if self._is_recording:
            on_resize(self, inputs, outputs)
        else:
            self._create_plan(inputs, outputs)

    return resize


def _format_specs(specs: Sequence[TensorSpec]) -> str:
    return ", ".join(map(str, specs)) or "nothing"
