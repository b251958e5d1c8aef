"""The one way in which passes, decompositions and the tracer add nodes to a graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from glbackend.core.tensor import Tensor
from glbackend.ir.graph import INPUT_GROUPS, Graph, Node, Value, make_constant, split_input_groups


class Builder:
    """Inserts nodes into `graph`, ahead of the node `before` or else at the end.

    `on_insert` is called for each new node, to infer the types of its outputs. New nodes take the name of `before`.
    """

    def __init__(self, graph: Graph, on_insert: Callable[[Node], None], before: Node | None = None) -> None:
        self.graph = graph
        self._on_insert, self._before = on_insert, before
        self.node_name = before.name if before else ""
        self.new_nodes: list[Node] = []

    def emit(self, op: str, /, *inputs: Value | None, **attributes: Any) -> Value:
        """Add a node with one output, and return that output."""
        return self.add_node(op, inputs, attributes).output

    def emit_outputs(self, op: str, output_count: int, /, *inputs: Value | None, **attributes: Any) -> list[Value]:
        """Add a node with `output_count` outputs, and return them."""
        return list(filter(None, self.add_node(op, inputs, attributes, output_count=output_count).outputs))

    def add_node(
        self,
        op: str,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, Any] = {},
        *,
        groups: Mapping[str, Sequence[Value | None]] = {},
        output_count: int = 1,
    ) -> Node:
        """Add a node. Each of `groups` reaches the operator's function as a keyword argument that holds a sequence."""
        inputs = list(inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = {**attributes, "output_count": output_count}
        attributes.pop(INPUT_GROUPS, None)
        if groups:
            attributes[INPUT_GROUPS] = tuple((name, len(values)) for name, values in groups.items())
            inputs += [value for values in groups.values() for value in values]
        node = Node(op, inputs, [Value() for _ in range(output_count)], attributes, self.node_name)
        self.graph.insert_node(node, self._before)
        self._on_insert(node)
        self.new_nodes.append(node)
        return node

    def clone_node(self, node: Node, inputs: Sequence[Value | None], /, **attributes: Any) -> Node:
        """Add a copy of `node`, with its name and input groups, other positional `inputs` and updated `attributes`."""
        groups = dict(reversed(split_input_groups(node.inputs, node.attributes)[1].items()))
        attributes = {**node.attributes, **attributes}
        clone = self.add_node(node.op, inputs, attributes, groups=groups, output_count=len(node.outputs))
        clone.name = node.name
        return clone

    def add_constant(self, data: Tensor | ArrayLike) -> Value:
        return make_constant(data if isinstance(data, Tensor) else np.asarray(data))
