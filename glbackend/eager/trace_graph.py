"""The structure of a trace, which is equal for a class of shapes, and the graph that is built from it."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glbackend.core.spec import INT64, DType, Shape
from glbackend.eager.constants import Constant
from glbackend.eager.tracer import SpecDependency, Trace, TracedCall
from glbackend.ir.graph import Graph, Value, make_constant
from glbackend.ops.elementwise.elementwise import ELEMENTWISE


class TraceStructure(NamedTuple):
    """With the constants' data, it determines the graph. The trace's values are identified by their indices.

    The graph's inputs are `inputs`, followed by an int64 vector for each of `size_input_lengths`.
    """

    inputs: tuple[tuple[int, DType | None, int | None], ...]  # each with its dtype and rank, where those are fixed
    size_input_lengths: tuple[int, ...]
    constants: tuple[int, ...]
    calls: tuple[tuple[TracedCall, tuple[int, ...]], ...]  # each with the indices of the size inputs that it takes
    outputs: tuple[int, ...]


class SplitTrace(NamedTuple):
    structure: TraceStructure
    constants: list[Constant]
    array_feeds: list[Constant]  # of the last of `structure.inputs`
    size_feeds: list[NDArray[Any]]


def split_trace(trace: Trace, *, has_fixed_dtypes: bool) -> SplitTrace:
    """Separate the structure of `trace` from its data. Sizes and arrays become inputs only if it has read a size."""
    lifter = _InputLifter(trace)
    has_read_sizes = trace.dependency is SpecDependency.SIZES
    calls = tuple([lifter.lift_inputs(traced) if has_read_sizes else (traced, ()) for traced in trace.calls])
    argument_count = len(trace.inputs) - len(trace.extra_inputs)
    inputs = []
    for index, value in enumerate([*trace.inputs, *lifter.arrays]):
        spec = trace.specs[value]
        has_fixed_type = trace.dependency >= SpecDependency.TYPES or index >= argument_count
        dtype = spec.dtype if has_fixed_type or has_fixed_dtypes else None
        inputs.append((value, dtype, len(spec.shape) if has_fixed_type else None))
    size_feeds = [np.array(sizes, INT64) for _, sizes in lifter.size_indices]
    structure = TraceStructure(
        tuple(inputs), tuple(map(len, size_feeds)), tuple(lifter.constants), calls, tuple(trace.outputs)
    )
    return SplitTrace(structure, list(lifter.constants.values()), list(lifter.arrays.values()), size_feeds)


class _InputLifter:
    """Turns what commonly follows from sizes into inputs. It takes the calls in order.

    Each decision depends on this trace alone, so the graph does not depend on the shapes that came before.
    """

    def __init__(self, trace: Trace) -> None:
        self.constants = dict(trace.constants)
        self.arrays: dict[int, Constant] = {}  # the constants that have become inputs
        self.size_indices: dict[tuple[Hashable, Shape], int] = {}  # equal sizes in the same role share an input
        self._folded_values = set(trace.constants)

    def lift_inputs(self, traced: TracedCall) -> tuple[TracedCall, tuple[int, ...]]:
        """Return the call without its size attributes, and the indices of the inputs that replace them."""
        call, inputs, outputs = traced
        # A constant is commonly broadcast to a batch size. Its other views are weights, which are folded and packed.
        if call.op != "Expand" and self._folded_values.issuperset(inputs):
            self._folded_values.update(outputs)
            return traced, ()
        if call.op == ELEMENTWISE:
            # Masks and position tables have several axes. The passes fold only scalars and per-channel vectors.
            for value in inputs:
                if value in self.constants and sum([size != 1 for size in self.constants[value].array.shape]) > 1:
                    self.arrays[value] = self.constants.pop(value)
        call, size_lists = call.split_sizes()
        if not size_lists:
            return traced, ()
        keys = [((call, index), sizes) for index, sizes in enumerate(size_lists)]
        indices = [self.size_indices.setdefault(key, len(self.size_indices)) for key in keys]
        return TracedCall(call, inputs, outputs), tuple(indices)


def build_graph(structure: TraceStructure, constants: Sequence[NDArray[Any]]) -> Graph:
    values = {value: Value(dtype=dtype, rank=rank) for value, dtype, rank in structure.inputs}
    size_inputs = list(map(_make_size_input, structure.size_input_lengths))
    graph = Graph([*values.values(), *size_inputs])
    values.update(zip(structure.constants, map(make_constant, constants), strict=True))
    for (call, inputs, outputs), size_indices in structure.calls:
        operands = [values[x] for x in inputs] + [size_inputs[index] for index in size_indices]
        values.update(zip(outputs, call.emit_node(graph, operands), strict=True))
    graph.outputs = [values[y] for y in structure.outputs]
    return graph


def _make_size_input(length: int) -> Value:
    value = Value(dtype=INT64, rank=1)
    value.declared_shape, value.has_dynamic_shape, value.is_shape_derived = (length,), False, True
    return value
