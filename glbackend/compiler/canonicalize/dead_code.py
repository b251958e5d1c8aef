"""Dead code elimination."""

from glbackend.ir.graph import Graph


def eliminate_dead_code(graph: Graph) -> None:
    """Remove the nodes that no graph output depends on."""
    for node in reversed(graph.nodes):
        graph.remove_if_dead(node)
