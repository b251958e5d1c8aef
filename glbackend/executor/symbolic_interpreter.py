"""Lowers a sequence of nodes for symbolic sizes. Each node runs where `PartitionInterpreter` would run it."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from glbackend.compiler.node_lowering import NodeLowering, make_output_padding, record_node
from glbackend.compiler.symbolic_evaluation import evaluate_symbolically
from glbackend.core.symbolic.array import SymbolicArray
from glbackend.core.symbolic.table import SymbolTable
from glbackend.core.symbolic.values import find_table
from glbackend.core.tensor import Tensor, read_array
from glbackend.executions.indexing.literal import record_literal
from glbackend.ir.graph import Node, Value
from glbackend.ops.control_flow import MERGE, read_condition, select_branch
from glbackend.ops.registry import OP_DEFS, OpProperty, call_op_function
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.symbolic.variant import UnsupportedSymbolicError


class SymbolicInterpreter:
    """Computes `outputs` from `inputs` through `nodes`, which include no Loop."""

    def __init__(
        self, lowering: NodeLowering, nodes: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> None:
        self._lowering, self._nodes, self.inputs, self._outputs = lowering, nodes, inputs, outputs

    def run(self, recorder: Recorder, inputs: Sequence[Any], table: SymbolTable) -> list[Any]:
        """Return the outputs: tensors, host arrays, or None for a value of a branch that is not taken."""
        data: dict[Value | None, Any] = dict(zip(self.inputs, inputs, strict=True))

        def get_data(value: Value | None) -> Any:
            return data.get(value, value and value.constant)

        def read_value(value: Value | None) -> Any:
            return None if (x := get_data(value)) is None else np.asarray(read_array(x))

        for node in self._nodes:
            table.origin = node.name or node.op
            if all(read_condition(read_value(value)) == expected for value, expected in node.conditions):
                arguments = list(map(get_data, node.inputs))
                if node.op == MERGE:
                    results = [select_branch(None, read_value(node.inputs[0]), *arguments[1:])]
                else:
                    results = self._lower_node(recorder, node, arguments)
                pairs = zip(node.outputs, [*results, *make_output_padding(node, len(results))], strict=True)
                data.update({value: result for value, result in pairs if value})
        return list(map(get_data, self._outputs))

    def _lower_node(self, recorder: Recorder, node: Node, inputs: list[Any]) -> list[Any]:
        lowering, op_def = self._lowering, OP_DEFS[node.op]
        if OpProperty.READS_SHAPE_ONLY in op_def.properties and op_def.evaluate:
            return [call_op_function(op_def.evaluate, inputs, node.attributes)]
        if node.attributes.get("seed") is not None:
            raise UnsupportedSymbolicError("each shape has its own sequence of seeded random numbers")
        # A view of a constant may have a symbolic shape.
        has_data = not any(isinstance(x, Tensor) and (not x.allocation.resource or find_table(x.spec)) for x in inputs)
        if has_data and OpProperty.NONDETERMINISTIC not in op_def.properties:
            if not any(isinstance(x, SymbolicArray) for x in inputs):
                return lowering.run_node(node, inputs)
            if (outputs := evaluate_symbolically(lowering, node, inputs)) is not None:
                return outputs
        static_indices = op_def.get_static_indices(len(inputs), node.attributes)
        inputs = [read_array(x) if index in static_indices else x for index, x in enumerate(inputs)]
        if op_def.validate is not None and any(isinstance(x, np.ndarray | SymbolicArray) for x in inputs):
            call_op_function(op_def.validate, inputs, node.attributes)
        label = node.name or node.op
        for index, x in enumerate(inputs):
            if isinstance(x, SymbolicArray) and index not in static_indices:
                (inputs[index],) = recorder.record_step(_record_literal, _record_literal, [x], label)
            elif isinstance(x, np.ndarray) and index not in static_indices:
                inputs[index] = lowering.upload(x)
        return recorder.record_step(
            lowering.get_signature_id(node), functools.partial(record_node, node), inputs, label
        )


def _record_literal(recorder: Recorder, operands: list[Any]) -> list[Tensor]:
    return [record_literal(recorder, operands[0])]
