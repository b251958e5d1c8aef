"""Computes attention's queries, keys and values in one MatMul, where they are projections of the same tensor."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from glbackend.compiler.type_inference import infer_node_types
from glbackend.executions.elementwise.expression import make_inputs
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Node, TensorData, Value, make_constant
from glbackend.ir.pattern import AnyOf, Constant, Op, find_matches
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.fused.attention import ATTENTION
from glbackend.ops.fused.view_ops import ViewOp

_FIRST, _SECOND = make_inputs(2)
_SUM = _FIRST + _SECOND
_MATMUL = Op("MatMul", "x", Constant("weights", lambda weights: weights.ndim == 2), name="matmul")
_PROJECTION = AnyOf(
    _MATMUL,
    Op(
        ELEMENTWISE,
        _MATMUL,
        Constant("bias"),
        commutative=True,
        where=lambda node: node.attributes["expression"] in (_SUM, _SECOND + _FIRST),
    ),
)


class _Projection(NamedTuple):
    """x · weights + bias."""

    root: Node
    x: Value
    weights: Value
    weight_data: TensorData
    bias: Value | None

    @property
    def merge_key(self) -> Hashable:
        """Equal for projections that can be merged."""
        return self.x, self.weight_data.shape[0], self.weight_data.dtype

    def make_bias(self) -> Value:
        """Return the bias, or else −0, the identity of addition."""
        return self.bias or make_constant(np.full(self.weight_data.shape[1], -0.0, self.weight_data.dtype))


def merge_qkv_projections(graph: Graph) -> None:
    """Runs once attention is fused, and before biases become epilogues."""
    merger = _ProjectionMerger(graph)
    for node in graph:
        if node.op == ATTENTION:
            merger.merge_projections(node)


def _match_projection(value: Value | None) -> _Projection | None:
    for match in find_matches(_PROJECTION, value.producer) if value and value.producer else ():
        weights, bias = match.get_constant("weights"), match.values.get("bias")
        if bias is None or (
            match["matmul"].sole_consumer
            and (match.get_constant("bias").shape, bias.dtype) == (weights.shape[1:], weights.dtype)
        ):
            return _Projection(match.root, match["x"], match["weights"], weights, bias)
    return None


class _ProjectionMerger:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._node_indices = {node: index for index, node in enumerate(graph)}
        self._concatenations: dict[tuple[Value, ...], Value] = {}  # layers may share their weights

    def merge_projections(self, attention: Node) -> None:
        """Merge the projection of the values with those of the queries and keys that are compatible with it."""
        bases = attention.positional_inputs
        projections = {x: projection for x in bases if (projection := _match_projection(x))}
        if bases[2] not in projections:
            return
        members = {x: each for x, each in projections.items() if each.merge_key == projections[bases[2]].merge_key}
        if len(members) < 2:
            return
        split = self._emit_merged_projection(list(members.values()), attention.name)
        chains = list(attention.attributes["view_chains"])
        for index, base in enumerate(bases):
            if base in members:
                view_op = ViewOp("Split", tuple(split.attributes.items()), 0, list(members).index(base))
                chains[index] = (view_op, *chains[index])
                attention.set_input(index, split.inputs[0])
        attention.attributes["view_chains"] = tuple(chains)
        for member, output in zip(members.values(), split.outputs, strict=True):
            self._graph.replace_node(member.root, [output])
        self._graph.remove_if_dead(split)  # it remains only for other consumers of the projections

    def _emit_merged_projection(self, members: Sequence[_Projection], name: str) -> Node:
        """Insert one projection ahead of the first of `members`, and return the Split that gives their results."""
        first = min((member.root for member in members), key=self._node_indices.__getitem__)
        builder = Builder(self._graph, infer_node_types, first)
        builder.node_name = name
        y = builder.emit("MatMul", members[0].x, self._concatenate_constants([member.weights for member in members]))
        if any(member.bias for member in members):
            bias = self._concatenate_constants([member.make_bias() for member in members])
            y = builder.emit(ELEMENTWISE, y, bias, expression=_SUM)
        widths = tuple(member.weight_data.shape[1] for member in members)
        return builder.add_node("Split", [y], {"split": widths, "axis": -1}, output_count=len(members))

    def _concatenate_constants(self, constants: Sequence[Value]) -> Value:
        """Insert a Concat at the start of the graph, where it precedes every user. Constant folding evaluates it."""
        if (key := tuple(constants)) not in self._concatenations:
            builder = Builder(self._graph, infer_node_types, self._graph.nodes[0])
            builder.node_name = ""
            self._concatenations[key] = builder.emit("Concat", *constants, axis=-1)
        return self._concatenations[key]
