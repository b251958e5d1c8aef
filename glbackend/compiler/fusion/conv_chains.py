"""Fuses chains of convolutions, whose weights are packed already, into operators that take fewer dispatches."""

import numpy as np

from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.core.arguments import to_int_list
from glbackend.executions.conv.concat_conv import MAX_CONCAT_INPUTS
from glbackend.executions.conv.depthwise import is_depthwise
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ir.pattern import Match, Op
from glbackend.ir.rewriter import RewriteRule
from glbackend.ops.fused.concat_conv import CONCAT_CONV
from glbackend.ops.fused.conv_attributes import ConvAttributes
from glbackend.ops.fused.pointwise_depthwise import POINTWISE_DEPTHWISE_CONV
from glbackend.ops.fused.squeeze_excitation import SQUEEZE_EXCITATION

_OPERANDS_REASON = "an epilogue has operands"


def _is_pointwise(conv: Node) -> bool:
    return ConvAttributes.from_mapping(conv.attributes).is_pointwise


def _is_depthwise(conv: Node) -> bool:
    attributes = ConvAttributes.from_mapping(conv.attributes)
    return is_depthwise(attributes.weight_shape, attributes.group)


def _emit_conv_pair(builder: Builder, op: str, match: Match) -> Value:
    """Emit `op` in place of the convolution named "first" and the root. Each group holds weights and any bias."""
    first, second = match.nodes["first"], match.root
    convs = tuple(ConvAttributes.from_mapping(conv.attributes) for conv in (first, second))
    groups = {"first_parameters": first.positional_inputs[1:], "second_parameters": second.positional_inputs[1:]}
    return builder.add_node(op, [match["x"]], {"convs": convs}, groups=groups).output


@register_rule(Stage.AFTER_WEIGHT_PACKING)
class FuseConcatConv(RewriteRule):
    """A pointwise convolution reads the inputs of a Concat directly."""

    pattern = Op("Conv", Op("Concat", ..., name="concat"), ..., where=_is_pointwise)

    def check(self, match: Match) -> str | None:
        concat = match.nodes["concat"]
        if concat.attributes.get("axis", 1) != 1:
            return "the Concat is not along the channels"
        if not 2 <= len(concat.inputs) <= MAX_CONCAT_INPUTS:
            return f"the Concat has {len(concat.inputs)} inputs, expected 2 to {MAX_CONCAT_INPUTS}"
        return _OPERANDS_REASON if match.root.get_group("epilogue_operands") else None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        attributes = {"conv": ConvAttributes.from_mapping(match.root.attributes)}
        groups = {"concat_inputs": match.nodes["concat"].inputs}
        return builder.add_node(CONCAT_CONV, match.root.positional_inputs[1:], attributes, groups=groups).output


@register_rule(Stage.AFTER_WEIGHT_PACKING)
class FusePointwiseDepthwiseConv(RewriteRule):
    """The first two layers of MobileNet's inverted residual block."""

    pattern = Op("Conv", Op("Conv", "x", ..., name="first", where=_is_pointwise), ..., where=_is_depthwise)

    def check(self, match: Match) -> str | None:
        has_operands = any(conv.get_group("epilogue_operands") for conv in (match.nodes["first"], match.root))
        return _OPERANDS_REASON if has_operands else None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        return _emit_conv_pair(builder, POINTWISE_DEPTHWISE_CONV, match)


@register_rule(Stage.AFTER_WEIGHT_PACKING)
class FuseSqueezeExcitation(RewriteRule):
    """The spatial mean of x passes through two pointwise convolutions, and the second one's epilogue gates x."""

    _mean = Op(["GlobalAveragePool", "ReduceMean"], "x", ..., name="mean")
    pattern = Op("Conv", Op("Conv", _mean, ..., name="first", where=_is_pointwise), ..., where=_is_pointwise)

    def check(self, match: Match) -> str | None:
        first = match.nodes["first"]
        if not _is_spatial_mean(match.nodes["mean"], rank=len(first.attributes["weight_shape"])):
            return "the mean is not over exactly the spatial axes, or does not keep them"
        if first.get_group("epilogue_operands") or list(match.root.get_group("epilogue_operands")) != [match["x"]]:
            return "the epilogues have operands other than x, which the second one must gate"
        return None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        return _emit_conv_pair(builder, SQUEEZE_EXCITATION, match)


def _is_spatial_mean(node: Node, rank: int) -> bool:
    if node.op == "GlobalAveragePool":
        return True
    axes = axes_input.constant if (axes_input := node.get_input(1)) else node.attributes.get("axes")
    if not node.attributes.get("keepdims", 1) or not isinstance(axes, np.ndarray | tuple | list):
        return False
    return sorted(axis + rank * (axis < 0) for axis in to_int_list(axes)) == list(range(2, rank))
