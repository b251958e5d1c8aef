"""Small graphs of operators that need no definition."""

from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Value


def ignore_node(node):
    """An `on_insert` callback that infers nothing."""


def make_builder(input_count=1):
    """Return a builder for a new graph, followed by the graph's inputs."""
    graph = Graph(Value(f"x{index}") for index in range(input_count))
    return Builder(graph, ignore_node), *graph.inputs
