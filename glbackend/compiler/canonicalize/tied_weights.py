"""Keeps one copy of an embedding table that a language model also uses, transposed, as its last layer's weights."""

from glbackend.compiler.predicates import is_matrix_transpose
from glbackend.compiler.type_inference import infer_node_types
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Node, Value


def share_tied_weights(graph: Graph) -> None:
    """Gather the table's rows as columns of its transpose. Constant folding then frees the table."""
    for table in graph.constants:
        if table.constant is None or table.rank != 2:
            continue
        transposes = [node for node in table.consumers if is_matrix_transpose(node)]
        gathers = [node for node in table.consumers if _gathers_rows(node, table)]
        if transposes and gathers and len(transposes) + len(gathers) == len(table.consumers):
            graph.insert_node(transposes[-1], before=graph.first_node)
            for gather in gathers:
                builder = Builder(graph, infer_node_types, gather)
                rows = _gather_columns(builder, transposes[-1].output, gather.inputs[1], table.constant.shape[1])
                graph.replace_node(gather, [rows])


def _gathers_rows(node: Node, table: Value) -> bool:
    is_row_gather = node.op == "Gather" and node.attributes.get("axis", 0) in (0, -2)
    return is_row_gather and len(node.inputs) == 2 and node.inputs[1] is not table


def _gather_columns(builder: Builder, transposed: Value, indices: Value | None, row_length: int) -> Value:
    columns = builder.emit("Gather", transposed, builder.emit("Reshape", indices, builder.add_constant([-1])), axis=1)
    shape = builder.emit("Concat", builder.emit("Shape", indices), builder.add_constant([row_length]), axis=0)
    return builder.emit("Reshape", builder.emit("Transpose", columns), shape, allowzero=1)
