"""Sorts the nodes of a model file, which exporters do not always write in topological order."""

import graphlib

from glbackend.errors import InvalidArgumentError
from glbackend.ir.graph import Graph, Node


def sort_topologically(graph: Graph) -> None:
    """Keep the order of `graph` if it is valid. Raise `InvalidArgumentError` if the graph has a cycle."""
    if _is_sorted(graph):
        return
    predecessors = {node: [x.producer for x in node.used_values if x.producer] for node in graph}
    try:
        for node in graphlib.TopologicalSorter(predecessors).static_order():
            graph.insert_node(node)
    except graphlib.CycleError as error:
        raise InvalidArgumentError(f"the graph has a cycle through its {error.args[1][0]}") from None


def _is_sorted(graph: Graph) -> bool:
    visited: set[Node | None] = {None}
    for node in graph:
        if any(x.producer not in visited for x in node.inputs if x):
            return False
        visited.add(node)
    return True
