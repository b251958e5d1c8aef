"""Runs the passes on a graph and on each of its subgraphs."""

from collections import defaultdict

from glbackend.compiler.control_flow.branches import inline_branches, remove_dead_branch
from glbackend.compiler.control_flow.deferred_errors import defer_errors
from glbackend.compiler.pipeline import compile_graph
from glbackend.compiler.precision.float16 import Precision
from glbackend.compiler.type_inference import infer_graph_types
from glbackend.core.spec import BOOL, INT64
from glbackend.core.tensor import Tensor
from glbackend.errors import UnsupportedError
from glbackend.ir.graph import Graph, Node, Value
from glbackend.ops.control_flow import IF, LOOP, check_if, check_loop, get_captures
from glbackend.ops.errors import annotate_errors
from glbackend.ops.registry import MAX_HOST_ELEMENTS
from glbackend.runtime.runtime import Runtime

MAX_NESTING = 16


def compile_graph_recursively(
    graph: Graph, backend: Runtime, optimize: bool = True, precision: Precision = "fp32"
) -> None:
    """Make a graph that may have control flow ready for `Executor`, in place. Unsupported operators and excessive
    nesting are reported now; any other error in a subgraph is raised by the runs that execute it."""
    _check_nesting(graph)
    _compile_with_subgraphs(graph, backend, optimize, precision)


def _check_nesting(graph: Graph, depth: int = 0) -> None:
    if depth > MAX_NESTING:
        raise UnsupportedError(f"If, Loop and Scan are nested over {MAX_NESTING} deep")
    for node in graph:
        for subgraph in node.subgraphs:
            _check_nesting(subgraph, depth + 1)


def _compile_with_subgraphs(graph: Graph, backend: Runtime, optimize: bool, precision: Precision) -> None:
    compile_graph(graph, backend, optimize, precision)
    owners = [node for node in graph if node.op in (IF, LOOP)]
    if not owners:
        return
    for node in owners:
        with annotate_errors(node):
            if node.op == IF:
                check_if(node)
                remove_dead_branch(node)
            else:
                check_loop(node)
    _sink_captured_constants(owners, backend)
    for node in owners:
        for subgraph in node.subgraphs:
            _set_input_types(node, subgraph)
            with defer_errors(node, subgraph):
                _compile_with_subgraphs(subgraph, backend, optimize, precision)
    for node in owners:
        if node.op == IF and not node.is_removed:
            inline_branches(graph, node)
    for node in reversed(graph.nodes):  # the producers of values that only a dead branch captured
        graph.remove_if_dead(node)
    infer_graph_types(graph)


def _set_input_types(node: Node, subgraph: Graph) -> None:
    """Annotate the inputs whose types hold in every run. Loop-carried values may change between iterations."""
    for outer, inner in get_captures(node, subgraph):
        inner.dtype, inner.rank = outer.dtype, outer.rank
    if node.op == LOOP:
        for value, dtype in zip(subgraph.inputs, (INT64, BOOL), strict=False):
            value.dtype, value.rank = dtype, len(value.declared_shape or ())


def _sink_captured_constants(owners: list[Node], backend: Runtime) -> None:
    """Turn captured constants into constants of the subgraphs, so that their passes can fold and pack them."""
    receivers = defaultdict[Value, list[Value]](list)
    for node in owners:
        for subgraph in node.subgraphs:
            constants = {inner: outer for outer, inner in get_captures(node, subgraph) if outer.constant is not None}
            subgraph.inputs = [inner for inner in subgraph.inputs if inner not in constants]
            for inner, outer in constants.items():
                receivers[outer] += [inner] if inner.consumers else []
        explicit_count = len(node.inputs) - node.attributes["captured"]
        captured = [x for x in node.inputs[explicit_count:] if x and x.constant is None]
        node.set_inputs([*node.inputs[:explicit_count], *captured])
        node.attributes["captured"] = len(captured)
    for outer, inner_values in receivers.items():
        data = outer.constant
        assert data is not None
        is_shared = len(inner_values) + bool(outer.consumers) > 1
        if is_shared and data.size > MAX_HOST_ELEMENTS and not isinstance(data, Tensor):
            outer.set_constant(data := backend.tensor(data))  # one copy for all graphs
        for inner in inner_values:
            inner.set_constant(data)
