"""Decides which sizes become symbols, and finds or records the symbolic plan whose guards a shape passes."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from glbackend.core.lru_cache import LRUCache
from glbackend.core.symbolic.table import SymbolTable
from glbackend.core.symbolic.values import add_argument, specialize
from glbackend.core.tensor import Tensor
from glbackend.runtime.memory_planner import Arena
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.symbolic.backoff import Backoff
from glbackend.runtime.symbolic.operands import Structure, join_operands, split_operands
from glbackend.runtime.symbolic.plan import Instantiation, SymbolicPlan
from glbackend.runtime.symbolic.recorder import StepRecorder
from glbackend.runtime.symbolic.step import SYMBOLIC_ERRORS, StepFunction

_MAX_STRUCTURES, _MAX_STEP_FUNCTIONS, _MAX_PLANS_PER_STRUCTURE = 512, 4096, 16

# Takes operands with symbolic sizes, records only steps, and returns tensors, host arrays or None.
type SymbolicBody = Callable[[StepRecorder, list[Any]], Sequence[Any]]


class ShapeHistory:
    """The shapes that operands of one structure have had, and their symbolic plans.

    An integer becomes a symbol once it has changed. Operands share one for an axis on which they have always agreed.
    """

    def __init__(self, structure: Structure, integers: Sequence[int]) -> None:
        self.plans: list[SymbolicPlan] = []  # the most recently used first
        self.shape_count = 0
        self.backoff = Backoff()
        self._constants: list[int | None] = list(integers)
        # For each integer, the first that shares its symbol. Until the first shape is added, it is its axis.
        self._representatives = [axis for item in structure if item for axis in range(item.integer_count)]

    def add_shape(self, integers: Sequence[int]) -> None:
        self.shape_count += 1
        constants = [x if x == constant else None for x, constant in zip(integers, self._constants, strict=True)]
        first_indices: dict[tuple[int, int], int] = {}
        pairs = enumerate(zip(self._representatives, integers, strict=True))
        representatives = [first_indices.setdefault(pair, index) for index, pair in pairs]
        if (constants, representatives) != (self._constants, self._representatives):
            self._constants, self._representatives = constants, representatives
            self.plans, self.backoff = [], Backoff()  # the next plan covers their shapes too

    def make_symbols(self, table: SymbolTable, integers: Sequence[int]) -> list[int]:
        symbols = [add_argument(table, value) for value in integers]
        for index, (constant, representative) in enumerate(zip(self._constants, self._representatives, strict=True)):
            if constant is not None:
                symbols[index] = specialize(symbols[index])
            elif symbols[index] == symbols[representative]:  # always true, and so a guard
                symbols[index] = symbols[representative]
        return symbols


class SymbolicPlanCache:
    """Holds the symbolic plans of any number of functions. Use it inside the context scope."""

    def __init__(self, backend: Runtime, arena: Arena, has_dynamic_shapes: bool) -> None:
        self._backend, self._arena, self._has_dynamic_shapes = backend, arena, has_dynamic_shapes
        self._histories = LRUCache[ShapeHistory](_MAX_STRUCTURES)
        self._functions = LRUCache[StepFunction](_MAX_STEP_FUNCTIONS)

    def instantiate(
        self, key: Hashable, body: SymbolicBody, operands: Sequence[Any], concrete_count: int = 1
    ) -> Instantiation | None:
        """Return the plan of `body`, which `key` identifies, for `operands`; None if the caller must plan them.

        The first `concrete_count` shapes are left to concrete plans, which take less time to record.
        """
        structure, integers = split_operands(operands, splits_arrays=True)
        history = self._histories.get_or_create((key, structure), lambda: ShapeHistory(structure, integers))
        plans, inputs = history.plans, [x.allocation for x in operands if isinstance(x, Tensor)]
        for plan in plans:
            if instantiation := plan.instantiate(integers, inputs):
                if plan is not plans[0]:
                    plans.insert(0, plans.pop(plans.index(plan)))
                history.backoff.miss_count = 0
                return instantiation
        history.add_shape(integers)
        if history.shape_count <= concrete_count or not history.backoff.add_miss():
            return None
        table = SymbolTable()
        try:
            plan = self.record_plan(table, body, structure, history.make_symbols(table, integers))
        except SYMBOLIC_ERRORS:
            history.backoff.add_forced_recording()
            return None
        if table.forced_origins:
            history.backoff.add_forced_recording()
        history.plans = [plan, *history.plans[: _MAX_PLANS_PER_STRUCTURE - 1]]
        return plan.instantiate(integers, inputs)

    def record_plan(
        self, table: SymbolTable, body: SymbolicBody, structure: Structure, integers: Sequence[int]
    ) -> SymbolicPlan:
        recorder = self.create_recorder(table)
        operands = join_operands(structure, integers, recorder.make_placeholder)
        with self._backend.device_errors.raise_on_exit():
            outputs = body(recorder, list(operands))
        return SymbolicPlan(recorder, self._arena, [x for x in operands if isinstance(x, Tensor)], outputs)

    def create_recorder(self, table: SymbolTable) -> StepRecorder:
        return StepRecorder(self._backend, self._has_dynamic_shapes, table, self._functions)

    def clear(self) -> None:
        self._histories.clear()
        self._functions.clear()
