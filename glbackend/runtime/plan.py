"""Plans: recorded dispatches that are replayed as a function from tensors to tensors."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from glbackend.core.spec import TensorSpec
from glbackend.core.tensor import Tensor, make_virtual_tensor
from glbackend.core.tuple_getter import TupleGetter, make_tuple_getter
from glbackend.gl.command_list import CommandList, build_command_list
from glbackend.gl.dispatch import Dispatch
from glbackend.gl.memory import Allocation
from glbackend.runtime.device_errors import NO_CHECKS, ErrorChecks, collect_checks
from glbackend.runtime.memory_planner import Arena
from glbackend.runtime.plan_analysis import (
    DataFlow,
    allows_deferral,
    assign_buffer_offsets,
    find_error_flags,
    make_data_flow,
    remove_dead_dispatches,
    resolve_outputs,
)
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime

type PlanBody = Callable[[Recorder, list[Tensor]], Sequence[Tensor]]

MAX_DEFERRED_BYTES = 2**20  # over all operands; a larger run is submitted at once


class BasePlan(ABC):
    """A command list that is replayed as a function from tensors to tensors.

    A plan's arguments are the allocations that each run binds anew: the inputs, then the outputs that it allocates.
    Its other virtual allocations are in an arena.
    """

    output_specs: Sequence[TensorSpec]
    owned_output_indices: Sequence[int]  # of the outputs that each run allocates
    _backend: Runtime
    _arena: Arena
    _owned_outputs: list[Allocation]  # virtual, with the sizes to allocate
    _constant_outputs: list[Allocation]
    _get_outputs: TupleGetter  # from the arguments, followed by `_constant_outputs`
    _has_dispatches: bool
    _has_error_flag: bool  # if so, it is the command list's last argument
    _is_deferrable: bool  # whether a run is small, writes only allocations of its own, and needs no error flag
    _data_flow: DataFlow
    _command_list: CommandList | None = None
    _arena_generation = 0

    @abstractmethod
    def _create_command_list(self) -> CommandList: ...

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Run on tensors of the recorded specs, and return newly allocated outputs.

        It needs no context scope: outside one, a small run is deferred to the next, and any other enters its own.
        """
        backend, context = self._backend, self._backend.context
        outputs = None
        if context.can_defer_submission() and self._is_deferrable and not backend.queue.has_external_resources:
            outputs = context.call_locked(self._defer_run, [tensor.allocation for tensor in inputs])
        if outputs is None:
            outputs = context.call(self.run, [tensor.allocation for tensor in inputs])
        return self._make_tensors(outputs)

    def run(self, inputs: Sequence[Allocation]) -> tuple[Allocation, ...]:
        """Run on the allocations of the inputs, and return those of the outputs. Call it inside the context scope."""
        arguments = list(inputs)
        for output in self._owned_outputs:
            arguments.append(self._backend.pool.allocate(output.nbytes, output.image))
        if self._has_dispatches:
            self.replay(arguments)
        return self._get_outputs(arguments + self._constant_outputs)

    def replay(self, arguments: list[Allocation]) -> None:
        """Submit the dispatches for `arguments`, and propagate their error checks. Call it inside the context scope."""
        command_list, tracker = self.build_command_list(), self._backend.device_errors
        if not (self._has_error_flag or tracker.is_active):
            command_list.run(arguments)
            return
        check = tracker.begin_check() if self._has_error_flag else None
        command_list.run([*arguments, check.flag] if check and check.flag else arguments)
        self._propagate_checks(arguments, frozenset([check]) if check else NO_CHECKS)

    def build_command_list(self) -> CommandList:
        """Finish compiling, plan the memory and build the GL call list, unless the last one is still valid."""
        if self._command_list is None or self._arena_generation != self._arena.generation:
            self._command_list = self._create_command_list()
            self._arena_generation = self._arena.generation
        return self._command_list

    def _defer_run(self, arguments: list[Allocation]) -> tuple[Allocation, ...] | None:
        """Like `run`, but queue the replay in `Context.deferred_submissions`. Return None if a GL call is needed."""
        backend = self._backend
        if self._has_dispatches and (self._command_list is None or self._arena_generation != self._arena.generation):
            return None
        for output in self._owned_outputs:
            arguments.append(Allocation(output.nbytes, output.image))
            if not backend.pool.assign_idle_resource(arguments[-1]):
                return None
        if self._command_list is not None:
            if backend.device_errors.is_active:
                self._propagate_checks(arguments, NO_CHECKS)
            resources = [allocation.resource for allocation in arguments]
            backend.context.deferred_submissions.append((self._command_list.replay, (resources,)))
        return self._get_outputs(arguments + self._constant_outputs)

    def _make_tensors(self, allocations: Sequence[Allocation]) -> list[Tensor]:
        tensors: list[Tensor] = []
        for allocation in allocations:  # faster than a strict zip
            tensors.append(Tensor(self._backend, self.output_specs[len(tensors)], allocation))
        return tensors

    def _propagate_checks(self, arguments: list[Allocation], own_checks: ErrorChecks) -> None:
        persistent, get_read, get_written = self._data_flow
        operands = arguments + persistent
        if checks := collect_checks(get_read(operands), own_checks):
            self._backend.device_errors.attach_checks(get_written(operands), checks)


class Plan(BasePlan):
    """The dispatches that `body` records for virtual tensors of `specs`. Create it inside the context scope.

    Its intermediate tensors are in `arena`, or else in the backend's. `Recorder` describes `has_dynamic_shapes`.
    """

    def __init__(
        self,
        backend: Runtime,
        specs: Sequence[TensorSpec],
        body: PlanBody,
        arena: Arena | None = None,
        has_dynamic_shapes: bool = False,
    ) -> None:
        self._backend = backend
        self._arena = arena or backend.arena
        recorder = Recorder(backend, has_dynamic_shapes)
        inputs = [make_virtual_tensor(backend, spec) for spec in specs]
        outputs = body(recorder, inputs)
        self.output_specs = [tensor.spec for tensor in outputs]
        self._input_count = len(inputs)
        self._arguments, self._constant_outputs, self._get_outputs, self.owned_output_indices = resolve_outputs(
            inputs, outputs
        )
        self._owned_outputs = self._arguments[len(inputs) :]
        self.dispatches = remove_dead_dispatches(recorder.dispatches, self._arguments)
        self._has_dispatches = bool(self.dispatches)
        backend.pool.check_fits(sum([allocation.nbytes for allocation in self._owned_outputs]))

    def inline_into(self, recorder: Recorder, inputs: Sequence[Allocation], label: str = "") -> tuple[Allocation, ...]:
        """Append the dispatches to `recorder` under `label`, as if `body` ran there. Return the outputs."""
        internal_allocations, operand_getters = self._operand_table
        allocations = list(inputs)
        for internal in internal_allocations:
            allocations.append(internal if internal.resource else Allocation(internal.nbytes, internal.image))
        for get_operands, (kernel, _, params, groups, _, flops, choices) in operand_getters:
            fields = kernel, get_operands(allocations), params, groups, label, flops, choices
            recorder.dispatches.append(tuple.__new__(Dispatch, fields))  # a third of the constructor's time
        return self._get_outputs(allocations)

    def _create_command_list(self) -> CommandList:
        error_flags = find_error_flags(self._backend, self.dispatches)
        self._has_error_flag = bool(error_flags)
        offsets = assign_buffer_offsets(self._backend, self._arena, self.dispatches, self._arguments)
        return build_command_list(self._backend.uniforms, self.dispatches, self._arguments + error_flags, offsets)

    @functools.cached_property
    def _is_deferrable(self) -> bool:  # type: ignore[override]
        totals = itertools.accumulate(x.nbytes for dispatch in self.dispatches for x in dispatch.allocations)
        return all(total <= MAX_DEFERRED_BYTES for total in totals) and allows_deferral(
            self._backend, self.dispatches, self._arguments[: self._input_count]
        )

    @functools.cached_property
    def _data_flow(self) -> DataFlow:  # type: ignore[override]
        bindings = self.build_command_list().bindings
        transient = [*find_error_flags(self._backend, self.dispatches), *self._arena.chunks]
        return make_data_flow(self._arguments, bindings.read_allocations, bindings.written_allocations, transient)

    @functools.cached_property
    def _operand_table(self) -> tuple[list[Allocation], list[tuple[TupleGetter, Dispatch]]]:
        """The allocations other than the inputs; and each dispatch with a getter of its operands from the inputs
        followed by those allocations."""
        allocations = self._arguments + self._constant_outputs
        indices = {allocation: index for index, allocation in enumerate(allocations)}
        operand_getters = []
        for dispatch in self.dispatches:
            for allocation in dispatch.allocations:
                if indices.setdefault(allocation, len(allocations)) == len(allocations):
                    allocations.append(allocation)
            operand_getters.append((make_tuple_getter(*[indices[x] for x in dispatch.allocations]), dispatch))
        return allocations[self._input_count :], operand_getters
