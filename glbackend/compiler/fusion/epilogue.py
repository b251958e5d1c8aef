"""Fuses an Elementwise node into a GEMM that produces one of its inputs, as that GEMM's epilogue."""

from glbackend.compiler.fusion.elementwise_patterns import get_operands, move_input_first
from glbackend.compiler.type_inference import infer_node_types
from glbackend.executions.elementwise.expression import make_inputs, mark_node_output
from glbackend.executions.gemm.epilogue import MAX_EPILOGUE_OPERANDS
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Node, Value, split_input_groups
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.registry import OP_DEFS, OpProperty


def fuse_epilogues(graph: Graph) -> None:
    depths: dict[Value | None, int] = {}  # the length of the longest path from a graph input
    for node in graph:
        depth = 1 + max((depths.get(x, 0) for x in node.inputs if x), default=0)
        if node.op == ELEMENTWISE and len(node.inputs) <= 1 + MAX_EPILOGUE_OPERANDS:
            gemms = [x.producer for x in get_operands(node) if x.producer and _accepts_epilogue(x.producer)]
            if gemms:
                # Of two branches take the longer, so that the shorter can run concurrently with it.
                node = _fuse_epilogue(graph, max(gemms, key=lambda gemm: depths[gemm.output]), node)
        depths.update(dict.fromkeys(node.outputs, depth))


def _accepts_epilogue(node: Node) -> bool:
    return (
        OpProperty.ACCEPTS_EPILOGUE in OP_DEFS[node.op].properties
        and "epilogue" not in node.attributes
        and node.output.sole_consumer is not None
    )


def _fuse_epilogue(graph: Graph, gemm: Node, elementwise: Node) -> Node:
    """Return the fused node. It is inserted at `elementwise`, where all of the epilogue's operands are defined."""
    epilogue, operands = move_input_first(elementwise, gemm.output)
    if not gemm.attributes.get("in_gemm"):
        result, *operand_inputs = make_inputs(1 + len(operands))
        epilogue = epilogue.substitute([mark_node_output(result), *operand_inputs])
    builder = Builder(graph, infer_node_types, elementwise)
    builder.node_name = gemm.name
    inputs, groups = split_input_groups(gemm.inputs, gemm.attributes)
    attributes = {**gemm.attributes, "epilogue": epilogue}
    fused = builder.add_node(gemm.op, inputs, attributes, groups={**groups, "epilogue_operands": operands})
    graph.replace_node(elementwise, fused.outputs)
    return fused
