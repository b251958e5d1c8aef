"""Checks the invariants that every pass must preserve."""

from glbackend.errors import CheckError
from glbackend.ir.graph import INPUT_GROUPS, Graph, Node, Value


def verify_graph(graph: Graph) -> None:
    """Raise `CheckError` unless `graph` and its subgraphs are in SSA form, in order, and have consistent edges."""
    nodes = {*graph.nodes, graph.return_node}
    defined = set(graph.inputs)
    if len(defined) < len(graph.inputs) or any(x.producer or x.constant is not None for x in defined):
        raise CheckError("a graph input is repeated, is a constant or has a producer")
    for node in (*graph.nodes, graph.return_node):
        _verify_inputs(node, defined)
        for value in filter(None, node.outputs):
            if value in defined or value.producer is not node or value.constant is not None:
                raise CheckError(f"{node} defines {value!r}, which has another definition")
            defined.add(value)
        for subgraph in node.subgraphs:
            verify_graph(subgraph)
    for value in (*defined, *graph.constants):
        for consumer in value.consumers:
            if consumer not in nodes or value not in consumer.used_values:
                raise CheckError(f"{value!r} lists the consumer {consumer}, which does not use it in this graph")


def _verify_inputs(node: Node, defined: set[Value]) -> None:
    grouped_count = sum(count for _, count in node.attributes.get(INPUT_GROUPS, ()))
    if grouped_count > len(node.inputs):
        raise CheckError(f"{node} has {len(node.inputs)} inputs, but its input groups need {grouped_count}")
    for value in node.used_values:
        if node not in value.consumers:
            raise CheckError(f"{node} uses {value!r}, but is not among its consumers")
        if value.constant is None:
            if value not in defined:
                raise CheckError(f"{node} uses {value!r} before its definition")
        elif (value.dtype, value.rank) != (value.constant.dtype, value.constant.ndim):
            raise CheckError(f"the dtype or rank of the constant {value!r} differs from that of its data")
