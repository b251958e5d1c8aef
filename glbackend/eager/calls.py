"""One call of an operator, and the layout of the results that the user receives."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from glbackend.compiler.canonicalize.dead_code import eliminate_dead_code
from glbackend.compiler.canonicalize.decompose import decompose_operators
from glbackend.compiler.node_lowering import NodeLowering
from glbackend.compiler.support import check_supported
from glbackend.compiler.type_inference import infer_node_types
from glbackend.core.spec import DType, Shape, Storage
from glbackend.core.symbolic.table import SymbolTable
from glbackend.core.symbolic.values import find_table
from glbackend.core.tensor import Tensor
from glbackend.executor.interpreter import PartitionInterpreter
from glbackend.executor.symbolic_interpreter import SymbolicInterpreter
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Value
from glbackend.ops.registry import OP_DEFS, OpProperty
from glbackend.ops.strided.convert_layout import CONVERT_LAYOUT, lower_convert_layout
from glbackend.runtime.execution import Execution
from glbackend.runtime.recorder import Recorder

# A set lookup is faster than a flag test, and each eager call on a view makes one.
LAYOUT_OPS = frozenset(name for name, op_def in OP_DEFS.items() if OpProperty.MAY_RETURN_INPUT in op_def.properties)
# The attributes that an operator also accepts as its further inputs, in their order.
_SIZE_ATTRIBUTES = {"Reshape": ("shape",), "Expand": ("shape",), "Slice": ("starts", "ends")}
MAX_SIZE = 2**62  # the magnitude of a size or an index that int64 arithmetic takes without overflow


class OpCall(NamedTuple):
    """An operator with its attributes. It is hashable, and keys the plan of an eager call."""

    op: str
    attributes: tuple[tuple[str, Any], ...] = ()
    output_count: int = 1

    @property
    def keeps_packing(self) -> bool:
        """Whether the user receives the results in the packing that the operator gives them."""
        return OpProperty.WRITES_CHANNELS_LAST not in OP_DEFS[self.op].properties

    @property
    def has_execution(self) -> bool:
        return any(isinstance(value, Execution) for _, value in self.attributes)

    def split_sizes(self) -> tuple[OpCall, list[Shape]]:
        """Return the call without its size attributes, and their values, which it takes as further operands."""
        if (names := _SIZE_ATTRIBUTES.get(self.op)) is None:
            return self, []
        attributes = dict(self.attributes)
        size_lists = []
        for value in map(attributes.pop, names):
            sizes = value if isinstance(value, tuple) else (value,)
            if not sizes or not all(isinstance(x, (int, np.integer)) and -MAX_SIZE <= x <= MAX_SIZE for x in sizes):
                return self, []  # lowering reports an invalid attribute
            size_lists.append(tuple(map(int, sizes)))
        return OpCall(self.op, tuple(attributes.items()), self.output_count), size_lists

    def get_result_storage(self, operands: Sequence[object]) -> Storage:
        if self.op == CONVERT_LAYOUT:
            requested: Storage = dict(self.attributes)["storage"]
            return requested
        return "image" if any(isinstance(x, Tensor) and x.storage == "image" for x in operands) else "buffer"

    def emit_node(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """Append the call to `graph`, and return its outputs."""
        builder = Builder(graph, infer_node_types)
        return builder.emit_outputs(self.op, self.output_count, *inputs, **dict(self.attributes))

    def record(self, recorder: Recorder, operands: list[Any], table: SymbolTable | None = None) -> list[Tensor]:
        """Lower a graph of this one node, so that eager and traced calls have the same semantics.

        `operands` are tensors, followed by a host array for each list that `split_sizes` removed. With a `table`,
        they are lowered like symbolic ones.
        """
        # The cache outlives every backend, so it must not hold an execution.
        decompose = _decompose_call if self.has_execution else _decompose_call_cached
        graph = decompose(self, *[(x.dtype, x.ndim) for x in operands])
        lowering = NodeLowering(recorder.backend, has_dynamic_shapes=recorder.has_dynamic_shapes)
        arguments = lowering, graph.nodes, graph.inputs, graph.outputs
        tensors = [x for x in operands if isinstance(x, Tensor)]
        if table := table or find_table(tuple([x.spec for x in tensors])):
            outputs = SymbolicInterpreter(*arguments).run(recorder, operands, table)
        else:
            outputs = PartitionInterpreter(*arguments).run(operands, recorder)
        results = [lowering.upload(y if isinstance(y, Tensor) else np.asarray(y)) for y in outputs if y is not None]
        storage = self.get_result_storage(tensors)
        results = [lower_convert_layout(recorder, y, storage=storage, keep_packing=self.keeps_packing) for y in results]
        return [self._copy_if_aliased(recorder, y, tensors) for y in results]

    def _copy_if_aliased(self, recorder: Recorder, result: Tensor, operands: list[Tensor]) -> Tensor:
        """Copy a result that shares an operand's allocation, so that aliasing never depends on a shape or dtype."""
        aliased = next((x for x in operands if x.allocation is result.allocation), None)
        if aliased is None or (self.op in LAYOUT_OPS and aliased.spec == result.spec):
            return result
        copy = recorder.scratch(result.spec)
        recorder.copy(result, copy)
        return copy


def _decompose_call(call: OpCall, *input_types: tuple[DType, int]) -> Graph:
    """Return the unoptimised graph of `call`, for inputs of these dtypes and ranks and of any sizes."""
    graph = Graph([Value(dtype=dtype, rank=rank) for dtype, rank in input_types])
    graph.outputs = call.emit_node(graph, graph.inputs)
    check_supported(graph)
    decompose_operators(graph)
    eliminate_dead_code(graph)
    return graph


_decompose_call_cached = functools.lru_cache(maxsize=256)(_decompose_call)
