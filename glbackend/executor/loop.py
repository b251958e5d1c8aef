"""Loop. The host counts the iterations and replays the body's plan; it waits for the GPU only to read a condition."""

import math
import sys
import threading
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from glbackend.compiler.node_lowering import NodeLowering
from glbackend.core.spec import BOOL, INT64, normalize_axis
from glbackend.core.tensor import read_array
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.ir.graph import Graph, Node, TensorData, Value
from glbackend.ops.control_flow import read_condition

# Both include the iterations of nested loops. An infinite loop raises an error, within seconds if its body is small.
MAX_UNBOUNDED_ITERATIONS = 50_000
MAX_ITERATIONS = 1_000_000  # for a loop whose progress so far would reach its trip count within this many


class _IterationBudget(threading.local):
    count = 0
    limit = math.inf  # the lowest that a running loop has set


_budget = _IterationBudget()


class BodyExecutor(Protocol):
    def run(self, feeds: Sequence[TensorData]) -> list[TensorData]: ...

    def upload_feed(self, index: int, feed: TensorData) -> TensorData: ...


class Loop:
    """Runs a Loop node that `check_loop` accepts.

    The inputs are the trip count, the condition, the loop-carried values and the captured values. The body takes the
    iteration index in place of the trip count, and returns the condition, the loop-carried values and the scan outputs.
    """

    def __init__(self, node: Node, body_executor: BodyExecutor, lowering: NodeLowering) -> None:
        body: Graph = node.attributes["body"]
        self._body_executor, self._lowering = body_executor, lowering
        self._carried_count = len(body.inputs) - node.attributes["captured"] - 2
        scan_output_count = len(body.outputs) - 1 - self._carried_count
        self._scan_axes = node.attributes.get("stack_axes", (0,) * scan_output_count)
        self._declared_scan_outputs = body.declared_outputs[1 + self._carried_count :]
        self._stack_nodes = [
            (Node("Unsqueeze", [], [Value()], {"axes": (axis,)}), Node("Concat", [], [Value()], {"axis": axis}))
            for axis in self._scan_axes
        ]
        condition = body.outputs[0].constant
        is_always_true = condition is not None and condition.size == 1 and read_condition(condition)
        self._can_exit_early = body.outputs[0] is not body.inputs[1] and not is_always_true
        self._index_shape, self._condition_shape = (x.declared_shape or () for x in body.inputs[:2])

    def __call__(self, inputs: Sequence[TensorData | None]) -> list[TensorData]:
        count_input, condition = [*inputs, None][:2]
        trip_count = sys.maxsize if count_input is None else _read_trip_count(count_input)
        if condition is None and trip_count > MAX_ITERATIONS:
            raise UnsupportedError(f"the trip count is {trip_count:,}, but the limit is {MAX_ITERATIONS:,}")
        if trip_count > MAX_ITERATIONS and not self._can_exit_early and read_condition(condition):
            raise UnsupportedError(
                f"its condition stays true, so it would not end within {MAX_ITERATIONS:,} iterations"
            )
        values = [x for x in inputs[2:] if x is not None]
        carried, captured = values[: self._carried_count], values[self._carried_count :]
        captured = [self._body_executor.upload_feed(k, x) for k, x in enumerate(captured, 2 + self._carried_count)]
        scan_outputs: list[list[TensorData]] = [[] for _ in self._scan_axes]
        true = np.ones(self._condition_shape, BOOL)
        iteration, initial_count, outer_limit = 0, _budget.count, _budget.limit
        try:
            while iteration < trip_count and (condition is None or read_condition(condition)):
                allowance = max(MAX_UNBOUNDED_ITERATIONS, MAX_ITERATIONS * (iteration + 1) // trip_count)
                _budget.limit = min(outer_limit, initial_count + allowance)
                if _budget.count >= _budget.limit:
                    raise UnsupportedError(
                        f"it has not ended: including nested loops, a loop may run {MAX_UNBOUNDED_ITERATIONS:,} "
                        f"iterations, or {MAX_ITERATIONS:,} if its trip count keeps it within that"
                    )
                _budget.count += 1
                index = np.array(iteration, INT64).reshape(self._index_shape)
                next_condition, *results = self._body_executor.run([index, true, *carried, *captured])
                condition = None if condition is None else next_condition
                carried = results[: self._carried_count]
                for elements, result in zip(scan_outputs, results[self._carried_count :], strict=True):
                    elements.append(result)
                iteration += 1
        finally:
            _budget.limit = outer_limit
        return carried + [self._stack_scan_output(index, elements) for index, elements in enumerate(scan_outputs)]

    def _stack_scan_output(self, index: int, elements: list[TensorData]) -> TensorData:
        if not elements:
            if (spec := self._declared_scan_outputs[index]) is None:
                raise InvalidArgumentError(
                    f"it ran no iteration, and its body does not declare the type of scan output {index}"
                )
            shape = list(spec.shape)
            shape.insert(normalize_axis(self._scan_axes[index], len(shape) + 1), 0)
            return np.empty(shape, spec.dtype)
        if len(types := {(x.shape, x.dtype) for x in elements}) > 1:
            raise InvalidArgumentError(f"scan output {index} changes its shape or dtype between iterations: {types}")
        unsqueeze, concat = self._stack_nodes[index]
        run_node = self._lowering.run_node
        return run_node(concat, [run_node(unsqueeze, [x])[0] for x in elements])[0]


def _read_trip_count(count: TensorData) -> int:
    """For a Scan, `count` holds the length of each of its sequences."""
    lengths = set(read_array(count).reshape(-1).tolist())
    if len(lengths) != 1:
        raise InvalidArgumentError(f"expected one trip count or sequence length, but got {sorted(lengths)}")
    return int(lengths.pop())
