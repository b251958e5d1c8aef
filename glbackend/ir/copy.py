"""Deep copies of graphs."""

from glbackend.ir.graph import Graph, Node, Value


def copy_graph(graph: Graph) -> Graph:
    """Return a copy that can be rewritten independently. It shares the constants' data, which no pass modifies."""
    copies: dict[Value, Value] = {}

    def copy_value(value: Value) -> Value:
        if value not in copies:
            copy = copies[value] = Value(value.name, value.dtype, value.rank)
            copy.constant, copy.declared_shape = value.constant, value.declared_shape
            copy.is_shape_derived, copy.has_dynamic_shape = value.is_shape_derived, value.has_dynamic_shape
        return copies[value]

    result = Graph(map(copy_value, graph.inputs))
    for node in graph:
        attributes = {name: copy_graph(x) if isinstance(x, Graph) else x for name, x in node.attributes.items()}
        new_node = Node(node.op, (), [y and copy_value(y) for y in node.outputs], attributes, node.name)
        conditions = [(copy_value(value), expected) for value, expected in node.conditions]
        new_node.set_inputs([x and copy_value(x) for x in node.inputs], conditions)
        new_node.unsupported_reason = node.unsupported_reason
        result.insert_node(new_node)
    result.outputs = map(copy_value, graph.outputs)
    result.declared_outputs = list(graph.declared_outputs)
    return result
