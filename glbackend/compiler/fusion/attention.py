"""Fuses decomposed attention, with the nodes that split its inputs into heads and merge them again, into one node."""

from glbackend.compiler.fusion.elementwise_patterns import get_operands, make_elementwise_pattern, move_input_first
from glbackend.compiler.fusion.masked_rows import match_masked_row_handling
from glbackend.compiler.fusion.view_chains import ViewMatch, match_strided_view, trace_views
from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.executions.attention.kernel import MAX_SCORE_OPERANDS
from glbackend.executions.attention.masked_rows import MaskedRowHandling
from glbackend.executions.elementwise.elementwise import find_used_inputs
from glbackend.executions.elementwise.expression import Expression, make_inputs, make_literal
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value, split_input_groups
from glbackend.ir.pattern import AnyOf, Match, Op
from glbackend.ir.rewriter import RewriteRule
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.fused.attention import ATTENTION
from glbackend.ops.fused.view_ops import ViewOp, find_scale
from glbackend.ops.registry import LATEST_OPSET, OP_DEFS, OpProperty

_PRODUCT = Op("MatMul", "query", "transposed_key", name="product")
_SOFTMAX = Op("Softmax", AnyOf(_PRODUCT, make_elementwise_pattern(_PRODUCT, name="score")), name="softmax")


@register_rule(Stage.AFTER_ELEMENTWISE_FUSION)
class FuseAttention(RewriteRule):
    """masked_rows(Softmax(score(query · transposed_key))) · value, in which both Elementwise nodes are optional."""

    pattern = Op("MatMul", AnyOf(_SOFTMAX, make_elementwise_pattern(_SOFTMAX, name="masked_rows")), "value")

    def check(self, match: Match) -> str | None:
        if match.root.output.is_shape_derived:
            return "it is computed from constants and shapes"
        if match["value"] is match.root.inputs[0] or not all(x.output.sole_consumer for x in match.matched_nodes[1:]):
            return "an intermediate value is used twice"
        if (handling := _match_masked_rows(match)) is None:
            return "the weights pass through more than casts and masked-row handling"
        score, score_operands = _get_score(match)
        if 0 not in find_used_inputs(score):
            return "the product only supplies a dtype, as in CastLike"
        if len(score_operands) + (handling[0].zeroed == "flagged") > MAX_SCORE_OPERANDS:
            return f"the score and the row flags have more than {MAX_SCORE_OPERANDS} operands"
        return None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        handling = _match_masked_rows(match)
        assert handling is not None
        masked_rows, flag, flag_inputs = handling
        row_flags = []
        if flag is not None:
            # It takes the position of the node that it comes from, so that it can run concurrently with the same nodes.
            builder.node_name = match.nodes["masked_rows"].name
            flag_node = builder.add_node(ELEMENTWISE, flag_inputs, {"expression": flag})
            builder.graph.insert_node(flag_node, before=match.nodes["masked_rows"])
            row_flags.append(flag_node.output)
        score, score_operands = _get_score(match)
        views = trace_views([match["query"], match["transposed_key"], match["value"]], _match_scaled_view)
        softmax = match.nodes["softmax"]
        attributes = {
            "view_chains": views.chains,
            "score": score,
            "softmax_axis": softmax.attributes.get("axis"),
            "softmax_opset": softmax.attributes.get("opset", LATEST_OPSET),
            "masked_rows": masked_rows,
        }
        groups = {"score_operands": score_operands, "row_flags": row_flags}
        builder.node_name = softmax.name
        return builder.add_node(
            ATTENTION, views.bases, attributes, groups={**groups, "view_arguments": views.arguments}
        ).output


@register_rule(Stage.AFTER_ELEMENTWISE_FUSION)
class FuseAttentionOutputTranspose(RewriteRule):
    """The Transpose that merges the heads becomes the strides with which attention writes its output."""

    pattern = Op("Transpose", Op(ATTENTION, ..., name="attention"))

    def check(self, match: Match) -> str | None:
        if "output_perm" in match.nodes["attention"].attributes:
            return "the output is permuted already"
        return None if match.root.attributes.get("perm") else "the Transpose has no explicit permutation"

    def rewrite(self, builder: Builder, match: Match) -> Value:
        attention = match.nodes["attention"]
        inputs, groups = split_input_groups(attention.inputs, attention.attributes)
        attributes = {**attention.attributes, "output_perm": tuple(match.root.attributes["perm"])}
        builder.node_name = attention.name
        return builder.add_node(ATTENTION, inputs, attributes, groups=groups).output


def _get_score(match: Match) -> tuple[Expression, list[Value]]:
    """Return the score as a function of the product and further operands, and those operands."""
    if "score" not in match.nodes:
        return make_inputs(1)[0], []
    return move_input_first(match.nodes["score"], match["product"])


def _match_masked_rows(match: Match) -> tuple[MaskedRowHandling, Expression | None, list[Value]] | None:
    """Return the handling of the weights and, where it has row flags, their expression and its inputs."""
    if "masked_rows" not in match.nodes:
        return MaskedRowHandling(), None, []
    expression, flag_inputs = move_input_first(match.nodes["masked_rows"], match["softmax"])
    if (matched := match_masked_row_handling(expression)) is None:
        return None
    masked_rows, flag = matched
    if flag is None:
        return masked_rows, None, []
    if not flag_inputs:
        return None
    return masked_rows, flag.substitute([make_literal(0), *make_inputs(len(flag_inputs))]), flag_inputs


def _match_scaled_view(node: Node, output: Value) -> ViewMatch | None:
    """Match a view operator, or a multiplication by shape-derived values."""
    if OpProperty.STRIDED_VIEW in OP_DEFS[node.op].properties:
        return match_strided_view(node, output)
    if node.op != ELEMENTWISE:
        return None
    source, *other_variables = [x for x in get_operands(node) if not x.is_shape_derived]
    is_promoting = source.dtype is not None and output.dtype is not None and source.dtype != output.dtype
    expression, arguments = move_input_first(node, source)
    if other_variables or is_promoting or find_scale(expression, [1.0] * len(arguments)) is None:
        return None
    return ViewMatch(source, ViewOp(ELEMENTWISE, (("expression", expression),), len(arguments), 0), [*arguments])
