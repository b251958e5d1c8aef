"""Infers the specs of a traced call's results, without building the kernels that fusion would replace."""

import functools
from collections.abc import Sequence
from typing import Any

from glbackend.core.lru_cache import LRUCache
from glbackend.core.spec import INT64, TensorSpec
from glbackend.core.strided_view import StridedView
from glbackend.core.symbolic.array import SymbolicArray
from glbackend.core.symbolic.table import SymbolTable
from glbackend.core.tensor import Tensor, make_virtual_tensor
from glbackend.eager.calls import OpCall
from glbackend.gl.memory import Allocation
from glbackend.runtime.plan import Plan
from glbackend.runtime.recorder import Recordable, Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.symbolic.operands import join_operands, split_operands
from glbackend.runtime.symbolic.step import SYMBOLIC_ERRORS, StepFunction

_MAX_CACHED_CALLS = 256
_NO_ALLOCATION = Allocation(0)


class _SpecRecorder(Recorder):
    """Discards all dispatches, so lowering only computes specs."""

    def dispatch(self, *_: Any, **__: Any) -> None:
        pass

    def copy(self, source: StridedView | Tensor, target: Tensor) -> None:
        pass

    def apply_all(
        self, execution: Recordable, inputs: Sequence[Tensor], outputs: Sequence[Tensor] | None = None
    ) -> list[Tensor]:
        if outputs is None and (outputs := execution.get_output_views(inputs)) is None:
            return list(map(self.scratch, execution.output_specs([x.spec for x in inputs])))
        return list(outputs)


class SpecInference:
    """Lowers each kind of call once on symbolic sizes, and evaluates its formulas. Use it inside the context scope."""

    def __init__(self, backend: Runtime) -> None:
        self._backend = backend
        self._results = LRUCache[list[TensorSpec]](_MAX_CACHED_CALLS)  # structurally identical layers share an entry
        self._functions = LRUCache[StepFunction](_MAX_CACHED_CALLS)

    def infer_specs(self, call: OpCall, specs: Sequence[TensorSpec]) -> list[TensorSpec]:
        """Return the specs that an eager `call` gives its results, for operands of `specs`."""
        return self._results.get_or_create((call, *specs), lambda: self._compute_specs(call, specs))

    def _compute_specs(self, call: OpCall, specs: Sequence[TensorSpec]) -> list[TensorSpec]:
        backend = self._backend
        try:
            if call.has_execution or "image" in (call.get_result_storage(()), *[x.storage for x in specs]):
                tensors = [make_virtual_tensor(backend, spec) for spec in specs]
                return [y.spec for y in _record_specs(call, Recorder(backend, True), tensors)]
            return self._evaluate_formulas(call, specs)
        except SYMBOLIC_ERRORS:
            pass
        return list(Plan(backend, specs, call.record, None, True).output_specs)  # raises the eager call's error

    def _evaluate_formulas(self, call: OpCall, specs: Sequence[TensorSpec]) -> list[TensorSpec]:
        call, size_lists = call.split_sizes()
        make_tensor = functools.partial(Tensor, self._backend, allocation=_NO_ALLOCATION)
        arrays = [SymbolicArray(INT64, (len(sizes),), sizes) for sizes in size_lists]
        structure, integers = split_operands([*map(make_tensor, specs), *arrays])

        def create_function() -> StepFunction:
            sources = [(index,) for index in range(len(integers))]
            return StepFunction(self._backend, functools.partial(_record_specs, call), structure, sources, True)

        function = self._functions.get_or_create((call, structure), create_function)
        (interface, *output_integers), *_ = function.evaluate(*integers)
        return [y.spec for y in join_operands(interface.outputs, output_integers, make_tensor)]


def _record_specs(call: OpCall, recorder: Recorder, operands: list[Any]) -> list[Tensor]:
    # With a table, every node is lowered into the given recorder, and not into a plan of its own.
    return call.record(_SpecRecorder(recorder.backend, recorder.has_dynamic_shapes), operands, SymbolTable())
