"""Defers an error found while compiling a subgraph to the runs that execute the subgraph."""

import contextlib
from collections.abc import Iterator

from glbackend.errors import InvalidArgumentError, OutOfMemoryError, UnsupportedError
from glbackend.ir.graph import Graph, Node, Value
from glbackend.ops.control_flow import RAISE
from glbackend.ops.errors import annotate_errors


@contextlib.contextmanager
def defer_errors(owner: Node, subgraph: Graph) -> Iterator[None]:
    """If the block fails, replace the nodes of `subgraph` with one that raises the error, attributed to `owner`."""
    outputs = [Value() for _ in subgraph.outputs]
    try:
        with annotate_errors(owner):
            yield
    except (InvalidArgumentError, OutOfMemoryError, UnsupportedError) as error:
        for node in subgraph.nodes:
            subgraph.remove_node(node)
        subgraph.insert_node(Node(RAISE, [], outputs, {"error_type": type(error), "message": str(error)}))
        subgraph.outputs = outputs
