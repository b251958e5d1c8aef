"""Matching and rebuilding Elementwise nodes, whose inputs are in no fixed order."""

from collections.abc import Sequence

from glbackend.executions.elementwise.elementwise import MAX_INPUTS
from glbackend.executions.elementwise.expression import Expression, make_inputs
from glbackend.ir.graph import Node, Value
from glbackend.ir.pattern import AnyOf, Op, Pattern, Variable
from glbackend.ops.elementwise.elementwise import ELEMENTWISE


def make_elementwise_pattern(operand: Pattern, name: str = "") -> Pattern:
    """Return the pattern of an Elementwise node that has an input, at any index, which matches `operand`."""
    return AnyOf(*(Op(ELEMENTWISE, *[Variable("")] * index, operand, ..., name=name) for index in range(MAX_INPUTS)))


def map_to_inputs(values: Sequence[Value]) -> dict[Value, Expression]:
    """Return the expression input that stands for each of `values`, which must be distinct."""
    return dict(zip(values, make_inputs(len(values)), strict=True))


def get_operands(node: Node) -> list[Value]:
    """Return the inputs of an Elementwise node, none of which is omitted."""
    return list(filter(None, node.inputs))


def move_input_first(node: Node, first: Value) -> tuple[Expression, list[Value]]:
    """Return an Elementwise node's expression with `first` as input 0, and the values of its other inputs."""
    values = list(dict.fromkeys([first, *get_operands(node)]))
    inputs = map_to_inputs(values)
    return node.attributes["expression"].substitute([inputs[x] for x in get_operands(node)]), values[1:]
