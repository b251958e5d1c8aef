"""Removes the cost of the transposes between convolutions and layers that operate on the last axis."""

from typing import Any

import numpy as np

from glbackend.compiler.fusion.elementwise import fuse_elementwise
from glbackend.compiler.fusion.elementwise_patterns import get_operands, make_elementwise_pattern
from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.compiler.type_inference import infer_node_types
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Node, Value
from glbackend.ir.pattern import AnyOf, Match, Op
from glbackend.ir.rewriter import RewriteRule, apply_rules
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.fused.channels_first import CHANNELS_FIRST, make_channels_first_perm, make_channels_last_perm
from glbackend.ops.fused.standardize import STANDARDIZE
from glbackend.ops.registry import OP_DEFS, OpProperty


def _get_perm(node: Node) -> tuple[int, ...]:
    """Return the explicit permutation of a Transpose; an empty tuple for any other node."""
    return tuple(node.attributes.get("perm") or ()) if node.op == "Transpose" else ()


def _moves_channels_first(node: Node) -> bool:
    perm = _get_perm(node)
    return len(perm) > 2 and perm == make_channels_first_perm(len(perm))


@register_rule(Stage.BEFORE_ELEMENTWISE_FUSION)
class FuseTransposedNormalization(RewriteRule):
    """Transposing, normalising the last axis and transposing back is normalising another axis."""

    pattern = Op(
        "Transpose",
        Op([STANDARDIZE, "LayerNormalization"], Op("Transpose", "x", name="transpose", shared=True), ..., name="norm"),
    )

    def check(self, match: Match) -> str | None:
        perm, norm = _get_perm(match.nodes["transpose"]), match.nodes["norm"]
        if not perm or sorted(perm) != list(range(len(perm))) or tuple(np.argsort(perm)) != _get_perm(match.root):
            return "the permutations are not explicit inverses of each other"
        if self._get_standardize_attributes(norm, len(perm)) is None:
            return "it does not normalise the last axis alone, in float32, to a single output"
        if not all(x and isinstance(x.constant, np.ndarray) and x.rank == 1 for x in norm.inputs[1:]):
            return "the scale or the bias is not a constant vector"
        return None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        perm, norm = _get_perm(match.nodes["transpose"]), match.nodes["norm"]
        axis = perm[-1]
        shape = (-1, *[1] * (len(perm) - 1 - axis))
        operands = [builder.add_constant(np.asarray(x.constant).reshape(shape)) for x in norm.inputs[1:] if x]
        attributes = {**(self._get_standardize_attributes(norm, len(perm)) or {}), "axes": (axis,)}
        builder.node_name = norm.name
        return builder.add_node(STANDARDIZE, [match["x"], *operands], attributes).output

    @staticmethod
    def _get_standardize_attributes(norm: Node, rank: int) -> dict[str, Any] | None:
        """Return the attributes of an equivalent Standardize node, if `norm` normalises its last axis alone."""
        attributes = norm.attributes
        if norm.op == STANDARDIZE:
            return attributes if tuple(attributes["axes"]) in ((-1,), (rank - 1,)) else None
        if len(norm.outputs) > 1 or attributes.get("stash_type", 1) != 1:
            return None
        is_last_axis = attributes.get("axis", -1) in (-1, rank - 1)
        return {"epsilon": attributes.get("epsilon", 1e-5), "centered": True} if is_last_axis else None


def hoist_elementwise_over_transposes(graph: Graph) -> None:
    if apply_rules(graph, [HoistElementwiseOverTranspose(graph)], infer_node_types):
        fuse_elementwise(graph)


_MATMUL = Op("MatMul", ...)


class HoistElementwiseOverTranspose(RewriteRule):
    """Does elementwise work before a MatMul's channels are moved to the front, where it can become the epilogue.

    The other operands are transposed the opposite way. That costs nothing for constants, and for one operand that is
    stored channels-last.
    """

    pattern = make_elementwise_pattern(
        Op(
            "Transpose",
            AnyOf(_MATMUL, make_elementwise_pattern(_MATMUL)),
            name="transpose",
            where=_moves_channels_first,
        )
    )

    def __init__(self, graph: Graph) -> None:
        self._channels_last_values: set[Value | None] = set()  # or that `convert_transposes_to_views` can make so
        for node in graph:
            if node.op == "Conv" or _get_perm(node) or self._preserves_channels_last(node):
                self._channels_last_values.add(node.output)

    def check(self, match: Match) -> str | None:
        rank = len(_get_perm(match.nodes["transpose"]))
        if not all(node.output.sole_consumer for node in match.matched_nodes[1:]):
            return "an intermediate value is used twice"
        operands = [x for x in get_operands(match.root) if x is not match["transpose"]]
        if match.root.output.rank != rank or any(x.rank is None or x.rank > rank for x in operands):
            return f"an operand's rank is unknown or above {rank}"
        variables = [x for x in operands if x.constant is None]
        if len(variables) > 1 or not all(x.rank == rank and self._is_channels_last(x) for x in variables):
            return "transposing its other operands would need a copy"
        return None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        transpose = match.nodes["transpose"]
        rank = len(_get_perm(transpose))

        def move_channels_last(x: Value) -> Value | None:
            if x is transpose.output:
                return transpose.inputs[0]
            if x.rank is not None and x.rank < rank:
                x = builder.emit("Unsqueeze", x, axes=tuple(range(rank - x.rank)))
            return builder.emit("Transpose", x, perm=make_channels_last_perm(rank))

        y = builder.add_node(ELEMENTWISE, [*map(move_channels_last, get_operands(match.root))], match.root.attributes)
        return builder.add_node("Transpose", y.outputs, transpose.attributes).output

    def _is_channels_last(self, x: Value) -> bool:
        return x in self._channels_last_values or x.get_producer("Transpose") is not None  # an earlier rewrite's result

    def _preserves_channels_last(self, node: Node) -> bool:
        return node.op in (ELEMENTWISE, STANDARDIZE) and all(
            x.constant is not None or x in self._channels_last_values for x in node.inputs if x
        )


def convert_transposes_to_views(graph: Graph) -> None:
    """Where a consumer reads its input channels-last, moving the channels to the front changes nothing in memory."""
    read_channels_last: set[Value | None] = set()
    for node in reversed(graph.nodes):
        perm, properties = _get_perm(node), OP_DEFS[node.op].properties
        if _moves_channels_first(node) and node.output in read_channels_last:
            view = Builder(graph, infer_node_types, node).emit(CHANNELS_FIRST, *node.inputs, rank=len(perm))
            graph.replace_node(node, [view])
        elif OpProperty.READS_CHANNELS_LAST in properties or (
            len(perm) > 3 and perm == make_channels_last_perm(len(perm))
        ):
            read_channels_last.add(node.inputs[0])
        elif OpProperty.PRESERVES_LAYOUT in properties and not read_channels_last.isdisjoint(node.outputs):
            read_channels_last.update(filter(None, node.inputs))
