"""Replaces the `full_like(x, c)` in an expression such as `x + full_like(x, c)` by the scalar c, which fuses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.executions.elementwise.elementwise import find_used_inputs
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ir.pattern import Match, Op
from glbackend.ir.rewriter import RewriteRule
from glbackend.ops.elementwise.elementwise import ELEMENTWISE


@register_rule(Stage.CANONICALIZATION)
class ReplaceFillByScalar(RewriteRule):
    pattern = Op(ELEMENTWISE, ..., where=lambda node: any(x and x.get_producer("ConstantOfShape") for x in node.inputs))

    def check(self, match: Match) -> str | None:
        return None if _find_scalar_fills(match.root) else "no other operand is known to have the shape of the fill"

    def rewrite(self, builder: Builder, match: Match) -> Value:
        scalars = _find_scalar_fills(match.root)
        inputs = [builder.add_constant(scalars[x]) if x in scalars else x for x in match.root.inputs]
        return builder.clone_node(match.root, inputs).output


def _find_scalar_fills(node: Node) -> dict[Value, NDArray[Any]]:
    """Map each input that is filled to the shape of another operand of `node` to its fill value."""
    operands = [node.inputs[index] for index in find_used_inputs(node.attributes["expression"])]
    scalars = {}
    for value in filter(None, node.inputs):
        fill = value.get_producer("ConstantOfShape")
        shape = sizes.get_producer("Shape") if fill and (sizes := fill.get_input(0)) else None
        if fill and shape and shape.get_input(0) in operands and not {"start", "end"} & shape.attributes.keys():
            fill_value = np.asarray(fill.attributes.get("value", np.float32(0)))
            if fill_value.size == 1:
                scalars[value] = fill_value.reshape(())
    return scalars
