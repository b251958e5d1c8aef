"""Chooses the layouts of convolutions' outputs and weights."""

from glbackend.compiler.type_inference import infer_node_types
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Value
from glbackend.ops.conv.conv import PACK_WEIGHTS


def choose_conv_layouts(graph: Graph) -> None:
    """Leave each convolution's output channels-last, as its kernel writes it.

    Operators that accept any layout propagate it, and the others get a conversion when they are lowered.
    """
    for node in graph:
        if node.op == "Conv":
            node.attributes["channels_last"] = True


def pack_conv_weights(graph: Graph) -> None:
    """Move the packing of constant weights into separate nodes, which constant folding then runs once."""
    builder = Builder(graph, infer_node_types, graph.first_node)
    packed_weights: dict[tuple[Value, int], Value] = {}
    for node in graph:
        if node.op == "Conv" and (weights := node.get_input(1)) and weights.constant is not None:
            group = node.attributes.get("group", 1)
            if (weights, group) not in packed_weights:
                builder.node_name = node.name
                packed_weights[weights, group] = builder.emit(PACK_WEIGHTS, weights, group=group)
            node.attributes["weight_shape"] = weights.constant.shape
            node.set_input(1, packed_weights[weights, group])
