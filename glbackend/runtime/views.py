"""Views of a tensor, and the writes that go through them.

Kernels take whole allocations. A view is therefore read from a snapshot of its elements, which is gathered on first
use and again after its base was written. A write to a view is scattered into the base.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from glbackend.core.selection import Selection, SelectionStructure
from glbackend.core.spec import INT64, Shape, TensorSpec, check_rank
from glbackend.core.strided_view import StridedView
from glbackend.core.symbolic.array import SymbolicArray, get_elements
from glbackend.core.tensor import Tensor, make_virtual_tensor
from glbackend.core.trace_scope import check_not_tracing
from glbackend.errors import InvalidArgumentError
from glbackend.gl.memory import Allocation
from glbackend.runtime.device_errors import NO_CHECKS
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import GenericCall, Runtime

# Takes a view's selections and spec, and then the arguments of a plan's body.
type _ViewBody = Callable[[Sequence[Selection], TensorSpec, Recorder, list[Tensor]], list[Tensor]]


class TensorView(Tensor):
    """The elements of `base` that `selections` select in turn.

    There is an implicit C-order reshape before each selection, to its `base_shape`, and after the last, to `shape`.
    """

    __slots__ = ("_snapshot", "base", "read_only", "selections")

    def __init__(self, base: Tensor, selections: tuple[Selection, ...], shape: Shape, read_only: bool) -> None:
        check_rank(len(shape))
        self.backend, self.base, self.selections, self.read_only = base.backend, base, selections, read_only
        self.spec = TensorSpec(shape, base.spec.dtype, base.spec.storage)
        if not selections and shape == base.spec.shape:
            self.spec = base.spec
        elif base.spec.storage == "image" and (selections or base.spec.packing > 1):
            self.spec = self.spec.with_storage("image")
        self._snapshot: tuple[Allocation, int, int] | None = None  # with its version, and that of the base

    @property
    def allocation(self) -> Allocation:  # type: ignore[override]
        """An allocation that holds the view's current values. It must only be read."""
        base_memory = self.base.allocation
        if not self.selections and (self.base.packing == 1 or self.spec == self.base.spec):
            return base_memory
        if self._snapshot is not None:
            memory, version, base_version = self._snapshot
            if memory.version == version and base_memory.version == base_version:
                return memory
        base_version = base_memory.version
        memory = self.gather_elements().allocation
        if not base_memory.external:  # the application can write a wrapped object at any time
            self._snapshot = memory, memory.version, base_version
        return memory

    def gather_elements(self) -> Tensor:
        """Copy the view's current values into a new tensor of its spec."""
        return self._run_plan(_record_gather, [self.base])[0]

    def scatter_elements(self, values: Tensor) -> None:
        """Copy `values`, of the view's shape and dtype, into the base. They may overlap it."""
        backend, base = self.backend, self.base
        if not self.size:
            return
        values = resolve_view(values)
        if values.allocation is base.allocation or values.allocation.external:
            values = backend.clone(values)
        # A wrapped object is overwritten whole, so its other elements are read first.
        target = backend.clone(base) if base.allocation.external and self.selections else base
        if not self.selections:  # every element is overwritten
            target.allocation.error_checks = NO_CHECKS
        self._run_plan(_record_scatter, [values, target])
        if target is not base:
            backend.copy(target, base)
        base.allocation.version += 1

    def _run_plan(self, record: _ViewBody, inputs: list[Tensor]) -> list[Tensor]:
        backend: Runtime = self.backend
        selections, spec = self.selections, self.spec
        body = functools.partial(record, selections, spec)
        make_generic = functools.partial(_make_generic_call, record, selections, spec)
        return backend.call((record, selections, spec), body, inputs, make_generic=make_generic)


def get_base(tensor: Tensor) -> Tensor:
    """Return the tensor whose allocation a write to `tensor` changes."""
    return tensor.base if isinstance(tensor, TensorView) else tensor


def resolve_view(tensor: Tensor) -> Tensor:
    """Return a tensor that is not a view and holds the current values of `tensor`, for reading."""
    return tensor.view(tensor.spec) if isinstance(tensor, TensorView) else tensor


def get_selection(tensor: Tensor) -> Selection:
    """Return the selection that the next index, transposition or broadcast of `tensor` refines."""
    if isinstance(tensor, TensorView) and tensor.selections and tensor.selections[-1].shape == tensor.spec.shape:
        return tensor.selections[-1]
    return Selection.select_all(tensor.spec.shape)


def select_view(tensor: Tensor, selection: Selection, read_only: bool = False) -> TensorView:
    """Return the view for `selection`, which was derived from `get_selection(tensor)`."""
    selections: tuple[Selection, ...] = ()
    if isinstance(tensor, TensorView):
        selections, read_only = tensor.selections, read_only or tensor.read_only
        if selections and selections[-1].shape == tensor.spec.shape:
            selections = selections[:-1]
        tensor = tensor.base
    if not selection.is_reshape:
        selections += (selection,)
    view = TensorView(tensor, selections, selection.shape, read_only)
    if read_only:
        make_virtual_tensor(view.backend, view.spec)  # raises if a broadcast is over the size limit
    return view


def reshape_view(tensor: Tensor, shape: Shape) -> Tensor:
    """Return a view of `tensor` with `shape`, which has the same element count."""
    if isinstance(tensor, TensorView):
        return TensorView(tensor.base, tensor.selections, shape, tensor.read_only)
    if tensor.packing > 1:
        return TensorView(tensor, (), shape, False)
    check_rank(len(shape))
    return tensor.view_with_shape(*shape)


def may_overlap(first: Tensor, second: Tensor) -> bool:
    """Whether two tensors may share an element. It is exact unless they select from differently reshaped bases."""
    if get_base(first).allocation is not get_base(second).allocation:
        return False
    if isinstance(first, TensorView) and isinstance(second, TensorView):
        for a, b in zip(first.selections, second.selections, strict=False):
            if a != b:
                return a.base_shape != b.base_shape or not a.is_disjoint(b)
    return bool(first.size and second.size)


def check_writable(tensor: Tensor) -> None:
    check_not_tracing()
    if isinstance(tensor, TensorView) and tensor.read_only:
        raise InvalidArgumentError(f"{tensor.spec} is a view from broadcast_to and is read-only; use backend.clone")


def begin_write(tensor: Tensor) -> Tensor:
    """Return the tensor that a kernel writes in place of `tensor`, with its values. Pass both to `commit_write`."""
    check_writable(tensor)
    return tensor.gather_elements() if isinstance(tensor, TensorView) else tensor


def commit_write(tensor: Tensor, written: Tensor) -> None:
    """Make the values in `written`, from `begin_write(tensor)`, visible in the base and in all its views."""
    if isinstance(tensor, TensorView):
        tensor.scatter_elements(written)
    else:
        tensor.allocation.version += 1


def _make_generic_call(record: _ViewBody, selections: Sequence[Selection], spec: TensorSpec) -> GenericCall:
    structures, integers = [], []
    for selection in selections:
        structure, selection_integers = selection.split_integers()
        structures.append(structure)
        integers += selection_integers
    integers += spec.shape
    arguments = record, tuple(structures), TensorSpec((), *spec[1:])
    array = SymbolicArray(INT64, (len(integers),), tuple(integers))
    return GenericCall(arguments, functools.partial(_record_generic, *arguments), array)


def _record_generic(
    record: _ViewBody,
    structures: Sequence[SelectionStructure],
    spec: TensorSpec,
    recorder: Recorder,
    operands: list[Any],
) -> list[Tensor]:
    integers = iter(get_elements(operands[-1]))
    selections = [Selection.join_integers(structure, integers) for structure in structures]
    return record(selections, spec._replace(shape=tuple(integers)), recorder, operands[:-1])


def _reshape_source(recorder: Recorder, source: StridedView, shape: Shape) -> StridedView:
    return (
        source if source.shape == shape else StridedView.from_tensor(recorder.convert(source).view_with_shape(*shape))
    )


def _record_reshaping_copy(recorder: Recorder, source: StridedView, target: Tensor) -> None:
    if target.packing == 1:
        recorder.copy(source, target.view_with_shape(*source.shape))
    else:
        recorder.copy(_reshape_source(recorder, source, target.shape), target)


def _record_gather(
    selections: Sequence[Selection], spec: TensorSpec, recorder: Recorder, tensors: list[Tensor]
) -> list[Tensor]:
    source, result = StridedView.from_tensor(tensors[0]), recorder.scratch(spec)
    if spec.size:
        for selection in selections:
            source = selection.select_from(_reshape_source(recorder, source, selection.base_shape))
        _record_reshaping_copy(recorder, source, result)
    return [result]


def _record_scatter(
    selections: Sequence[Selection], spec: TensorSpec, recorder: Recorder, tensors: list[Tensor]
) -> list[Tensor]:
    values, target = tensors
    if not selections:
        _record_reshaping_copy(recorder, StridedView.from_tensor(values), target)
        return []
    selection = selections[0]
    base = target if target.shape == selection.base_shape else recorder.reshape(target, *selection.base_shape)
    if len(selections) > 1:
        (selected,) = _record_gather([selection], TensorSpec(selection.shape, base.dtype), recorder, [base])
        _record_scatter(selections[1:], spec, recorder, [values, selected])
        values = selected
    elif values.shape != selection.shape:
        values = recorder.reshape(values, *selection.shape)
    recorder.backend.record_scatter(recorder, values, base, selection)
    if base.allocation is not target.allocation:
        _record_reshaping_copy(recorder, StridedView.from_tensor(base), target)
    return []
