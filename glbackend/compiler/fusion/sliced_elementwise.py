"""Lets nodes read slices through strides, as a gated activation does with the two halves of a layer's output."""

import numpy as np

from glbackend.compiler.fusion.elementwise_patterns import get_operands
from glbackend.compiler.fusion.view_chains import TracedViews, ViewMatch, match_strided_view, trace_views
from glbackend.compiler.type_inference import infer_node_types
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Node, TensorData, Value
from glbackend.ir.pattern import Constant, Match, Op
from glbackend.ir.rewriter import RewriteRule, apply_rules
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.fused.select import SELECT
from glbackend.ops.fused.sliced_elementwise import SLICED_ELEMENTWISE
from glbackend.ops.registry import OP_DEFS

_MAX_NODE_DISTANCE = 32  # a later consumer would keep the whole tensor alive for the sake of one slice
_HOST_REASON = "it may be shape arithmetic, which the host evaluates"


def fuse_slices(graph: Graph) -> None:
    host_values = _find_host_values(graph)
    apply_rules(graph, [FuseSlicedElementwise(graph, host_values), GatherToSelect(host_values)], infer_node_types)


def _find_host_values(graph: Graph) -> set[Value | None]:
    """Return the values that may be host arrays in a run. A shape may come from a small graph input."""
    host_values: set[Value | None] = {None, *graph.inputs, *graph.constants}
    for node in graph:
        is_shape_derived = any(y and y.is_shape_derived for y in node.outputs)
        if is_shape_derived or (OP_DEFS[node.op].evaluate and host_values.issuperset(node.inputs)):
            host_values.update(node.outputs)
    return host_values


class FuseSlicedElementwise(RewriteRule):
    """An Elementwise node absorbs the Slice and Split nodes that produce its inputs."""

    pattern = Op(ELEMENTWISE, ...)

    def __init__(self, graph: Graph, host_values: set[Value | None]) -> None:
        self._host_values = host_values
        self._node_indices = {node: index for index, node in enumerate(graph)}

    def check(self, match: Match) -> str | None:
        if match.root.output in self._host_values:
            return _HOST_REASON
        return None if any(self._trace_slices(match.root).chains) else "no input is a nearby slice of a device tensor"

    def rewrite(self, builder: Builder, match: Match) -> Value:
        views = self._trace_slices(match.root)
        attributes = {"expression": match.root.attributes["expression"], "view_chains": views.chains}
        groups = {"view_arguments": views.arguments}
        return builder.add_node(SLICED_ELEMENTWISE, views.bases, attributes, groups=groups).output

    def _trace_slices(self, consumer: Node) -> TracedViews:
        def match_slice(node: Node, output: Value) -> ViewMatch | None:
            if node.op not in ("Slice", "Split") or output in self._host_values:
                return None
            is_near = self._node_indices[consumer] - self._node_indices[node] <= _MAX_NODE_DISTANCE
            return match_strided_view(node, output) if is_near else None

        return trace_views(get_operands(consumer), match_slice)


def _is_scalar_index(data: TensorData) -> bool:
    return isinstance(data, np.ndarray) and data.ndim == 0 and data.dtype.kind == "i"


class GatherToSelect(RewriteRule):
    """A Gather at one constant index is a strided copy."""

    pattern = Op("Gather", "x", Constant("index", _is_scalar_index))

    def __init__(self, host_values: set[Value | None]) -> None:
        self._host_values = host_values

    def check(self, match: Match) -> str | None:
        return _HOST_REASON if match.root.output in self._host_values else None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        index = np.asarray(match.get_constant("index")).item()
        return builder.emit(SELECT, match["x"], axis=match.root.attributes.get("axis", 0), index=index)
