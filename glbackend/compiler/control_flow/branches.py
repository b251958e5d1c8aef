"""If. Both branches are inlined as conditional nodes, and a plan holds only those of the branch that is taken.

So a condition is like any other static input: free if it is shape-derived, and otherwise one download.
"""

from glbackend.ir.graph import Graph, Node, Value
from glbackend.ops.control_flow import MERGE, get_captures, read_condition

_BRANCHES = {"then_branch": True, "else_branch": False}


def remove_dead_branch(node: Node) -> None:
    """Drop the branch that a constant condition rules out, before its weights are compiled."""
    if (condition := node.inputs[0]) and condition.constant is not None:
        del node.attributes["else_branch" if read_condition(condition.constant) else "then_branch"]


def inline_branches(graph: Graph, node: Node) -> None:
    """Replace the If `node` with the nodes of its branches, followed by a Merge for each output that is used."""
    results = [_inline_branch(graph, node, name) for name in _BRANCHES if name in node.attributes]
    merges = [
        Node(MERGE, [node.inputs[0], if_true, if_false], [output], name=node.name)
        for output, if_true, if_false in zip(node.outputs, results[0], results[-1], strict=True)
    ]
    for merge in merges:
        graph.insert_node(merge, node)
    graph.remove_node(node)
    for merge in merges:
        graph.remove_if_dead(merge)


def _inline_branch(graph: Graph, node: Node, attribute: str) -> list[Value]:
    """Move the nodes of one branch ahead of `node`, and return the branch's outputs."""
    branch: Graph = node.attributes[attribute]
    condition = node.inputs[0]
    assert condition is not None
    for outer, inner in get_captures(node, branch):
        inner.replace_uses(outer)
    for inner_node in branch.nodes:
        inner_node.set_inputs(inner_node.inputs, [(condition, _BRANCHES[attribute]), *inner_node.conditions])
        graph.insert_node(inner_node, node)
    outputs, branch.outputs = branch.outputs, []
    return outputs
