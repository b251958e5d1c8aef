"""Rules for the `dtype` and `rank` fields of an `OpDef`. Each gives None where the graph alone does not tell."""

from collections.abc import Callable

from glbackend.core.spec import DType
from glbackend.ir.graph import Node, Value
from glbackend.ops.registry import TypeRule


def input_dtype(index: int = 0) -> Callable[[Node], DType | None]:
    """The dtype of input `index`."""
    return lambda node: x.dtype if (x := node.get_input(index)) else None


def attribute_dtype(name: str, default: TypeRule[DType] = None) -> Callable[[Node], TypeRule[DType]]:
    """The dtype in the attribute `name`, or else that of the rule `default`."""
    return lambda node: default if node.attributes.get(name) is None else node.attributes[name]


def input_rank(index: int = 0, offset: int = 0) -> Callable[[Node], int | None]:
    """The rank of input `index`, plus `offset`."""
    return lambda node: x.rank + offset if (x := node.get_input(index)) and x.rank is not None else None


def broadcast_rank(node: Node) -> int | None:
    """The largest rank among the inputs."""
    ranks = [x.rank for x in node.inputs if x]
    return None if None in ranks else max(filter(None, ranks), default=0)


def get_constant_size(value: Value | None) -> int | None:
    """Return the element count of `value` if it is a constant, such as a shape or a list of axes."""
    return value.constant.size if value is not None and value.constant is not None else None


def apply_type_rule[Result](rule: TypeRule[Result], node: Node, output_index: int) -> Result | None:
    """Return what `rule` gives for one output of `node`."""
    if isinstance(rule, list):
        return apply_type_rule(rule[output_index], node, output_index) if output_index < len(rule) else None
    return apply_type_rule(rule(node), node, output_index) if callable(rule) else rule
