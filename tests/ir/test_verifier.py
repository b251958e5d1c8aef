"""The verifier reports each broken invariant."""

import numpy as np
import pytest

from glbackend.errors import CheckError
from glbackend.ir.graph import INPUT_GROUPS, Node, Value
from glbackend.ir.verifier import verify_graph
from tests.ir.graphs import make_builder

CORRUPTIONS = {
    "before its definition": lambda graph, first, second: graph.insert_node(second, before=first),
    "uses .* before": lambda graph, first, second: graph.remove_node(first),
    "input is repeated": lambda graph, first, second: graph.inputs.append(graph.inputs[0]),
    "another definition": lambda graph, first, second: graph.insert_node(Node("Other", [], first.outputs)),
    "not among its consumers": lambda graph, first, second: first.output.consumers.clear(),
    "does not use it in this graph": lambda graph, first, second: Node("Detached", first.outputs, [Value()]),
    "input groups need 3": lambda graph, first, second: first.attributes.update({INPUT_GROUPS: (("operands", 3),)}),
    "differs from that of its data": lambda graph, first, second: setattr(first.inputs[1], "rank", 2),
}


@pytest.mark.parametrize("is_subgraph", [False, True])
@pytest.mark.parametrize("message", CORRUPTIONS)
def test_corrupted_graph_is_rejected(message, is_subgraph):
    builder, x = make_builder()
    graph = root = builder.graph
    graph.outputs = [builder.emit("Neg", builder.emit("Add", x, builder.add_constant(np.ones(2))))]
    if is_subgraph:
        outer, state = make_builder()
        outer.emit("Loop", state, body=graph)
        root = outer.graph
    verify_graph(root)
    CORRUPTIONS[message](graph, *graph.nodes)
    with pytest.raises(CheckError, match=message):
        verify_graph(root)
