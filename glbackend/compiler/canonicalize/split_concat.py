"""Cancels a Split against a Concat that takes all of its outputs, in order and along the same axis."""

from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ir.pattern import Match, Op
from glbackend.ir.rewriter import RewriteRule


@register_rule(Stage.BEFORE_ELEMENTWISE_FUSION)
class CancelSplitConcat(RewriteRule):
    pattern = Op("Concat", ..., where=lambda concat: any(x and x.get_producer("Split") for x in concat.inputs))

    def check(self, match: Match) -> str | None:
        if tuple(_replace_split_outputs(match.root)) == match.root.inputs:
            return "no run of its inputs equals the outputs of a Split along the same axis"
        return None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        return builder.clone_node(match.root, _replace_split_outputs(match.root)).output


def _replace_split_outputs(concat: Node) -> list[Value | None]:
    """Return the inputs of `concat`, with each complete run of a Split's outputs replaced by that Split's input."""
    inputs = list(concat.inputs)
    for index, value in reversed(list(enumerate(inputs))):
        split = value.get_producer("Split") if value else None
        if split and split.attributes.get("axis", 0) == concat.attributes.get("axis", 1):
            run = slice(index, index + len(split.outputs))
            if tuple(inputs[run]) == split.outputs:
                inputs[run] = split.inputs[:1]
    return inputs
