"""Finds every node that cannot run, before any work is done."""

from collections import Counter

from glbackend.compiler.type_inference import infer_graph_types
from glbackend.errors import UnsupportedError
from glbackend.ir.graph import Graph, Node
from glbackend.ops.errors import annotate_errors
from glbackend.ops.registry import OP_DEFS, OpDef, OpProperty


def describe_unsupported_node(node: Node) -> str | None:
    """Return None if `node` can run. Otherwise return its operator, with the reason if that operator exists."""
    op_def = OP_DEFS.get(node.op)
    with annotate_errors(node):
        reason = node.unsupported_reason or (op_def and op_def.get_unsupported_reason(node.attributes))
    if op_def is not None and not reason:
        return None
    return (repr(node.op)[1:-1] or "one without a name") + (f" ({reason})" if reason else "")


def count_unsupported_nodes(graph: Graph) -> Counter[str]:
    """Return the node count for each description of an unsupported node, in `graph` and its subgraphs."""
    counts: Counter[str] = Counter()
    host_only_nodes = []
    for node in graph:
        if description := describe_unsupported_node(node):
            counts[description] += 1
        elif _needs_host_inputs(OP_DEFS[node.op]):
            host_only_nodes.append(node)
        for subgraph in node.subgraphs:
            counts.update(count_unsupported_nodes(subgraph))
    if host_only_nodes:
        infer_graph_types(graph)
    for node in host_only_nodes:
        if not all(y.is_shape_derived for y in node.outputs if y):
            counts[f"{node.op} (on anything but constants and shapes)"] += 1
    return counts


def _needs_host_inputs(op_def: OpDef) -> bool:
    is_host_only = op_def.evaluate is not None and not (op_def.lower or op_def.expression or op_def.decompose)
    return is_host_only and OpProperty.READS_SHAPE_ONLY not in op_def.properties


def check_supported(graph: Graph) -> None:
    if counts := count_unsupported_nodes(graph):
        listing = ", ".join(f"{op} ×{count}" if count > 1 else op for op, count in sorted(counts.items()))
        raise UnsupportedError(f"the model needs operators that glbackend lacks: {listing}")
