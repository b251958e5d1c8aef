"""Hoists a Reshape that restores a dense layer's batch axes above the layer, so that its consumers fuse with the GEMM.

GPT-2 and related models compute `addmm(bias, x.view(-1, k), weights).view(*x.shape[:-1], n)`.
"""

from glbackend.compiler.predicates import get_host_array
from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.executions.elementwise.elementwise import find_used_inputs
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ir.pattern import AnyOf, Constant, Match, Op
from glbackend.ir.rewriter import RewriteRule
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.strided.reshape import RESHAPE_ROWS

_MATMUL = Op("MatMul", "x", Constant("weights", lambda data: data.ndim == 2), name="matmul")


@register_rule(Stage.CANONICALIZATION)
class HoistReshapeAboveMatMul(RewriteRule):
    pattern = Op("Reshape", AnyOf(_MATMUL, Op(ELEMENTWISE, _MATMUL, ..., name="bias")), "shape")

    def check(self, match: Match) -> str | None:
        column_count = match.get_constant("weights").shape[1]
        if not column_count or _get_last_size(match["shape"]) != column_count:
            return f"the last size of the new shape is not the constant {column_count}"
        if "bias" in match.nodes and not _is_per_column(match.nodes["bias"], column_count):
            return "the elementwise operands are not constant scalars or row vectors"
        return None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        attributes = {**match.root.attributes, "columns": match.get_constant("weights").shape[1]}
        y = builder.add_node(RESHAPE_ROWS, [match["x"], match["shape"]], attributes).output
        for node in filter(None, (match.nodes["matmul"], match.nodes.get("bias"))):
            y = builder.clone_node(node, [y, *node.inputs[1:]]).output
        return y


def _get_last_size(shape: Value) -> int | None:
    concat = shape.get_producer("Concat")
    sizes = get_host_array(concat.inputs[-1] if concat and concat.inputs else shape)
    return sizes[-1].item() if sizes is not None and sizes.ndim == 1 and sizes.size else None


def _is_per_column(bias: Node, column_count: int) -> bool:
    """Whether `bias` computes the same function of its first input in every row, and keeps that input's shape."""
    expression = bias.attributes["expression"]
    operands = [x.constant if x else None for x in bias.inputs[1:]]
    return (
        0 in find_used_inputs(expression)
        and all(term.value.rank <= 1 for term in expression.terms if term.op == "literal")
        and all(data is not None and data.shape in ((), (1,), (column_count,)) for data in operands)
    )
