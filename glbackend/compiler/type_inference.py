"""Infers each value's dtype and rank, and whether it is shape-derived, from the operators' definitions."""

from glbackend.errors import CheckError, GLBackendError
from glbackend.ir.graph import Graph, Node, TensorData, Value
from glbackend.ops.errors import UNEXPECTED_ERRORS
from glbackend.ops.registry import OP_DEFS, OpProperty
from glbackend.ops.type_rules import apply_type_rule


def infer_graph_types(graph: Graph) -> None:
    for node in graph:
        infer_node_types(node)
    graph.has_stale_types = False


def infer_node_types(node: Node) -> None:
    """Annotate the outputs of `node` from its inputs."""
    if (op_def := OP_DEFS.get(node.op)) is None:
        return
    is_shape_derived = _is_shape_derived(node, op_def.properties)
    for index, value in enumerate(node.outputs):
        if value is not None:
            value.is_shape_derived = is_shape_derived
            try:
                value.dtype = apply_type_rule(op_def.dtype, node, index)
                value.rank = apply_type_rule(op_def.rank, node, index)
            except (GLBackendError, *UNEXPECTED_ERRORS):  # an invalid node is reported when it is lowered
                value.dtype = value.rank = None


def check_inferred_type(value: Value, data: TensorData) -> None:
    """Raise `CheckError` if `data`, computed for `value`, contradicts the dtype or the rank that the passes saw."""
    if (value.dtype is not None and value.dtype != data.dtype) or value.rank not in (None, data.ndim):
        origin = f"output {value.producer.outputs.index(value)} of {value.producer}" if value.producer else repr(value)
        raise CheckError(
            f"{origin} has dtype {data.dtype} and rank {data.ndim}, "
            f"but dtype {value.dtype} and rank {value.rank} were inferred"
        )


def _is_shape_derived(node: Node, properties: OpProperty) -> bool:
    for x in node.inputs:
        if x is not None and not x.is_shape_derived:
            return OpProperty.READS_SHAPE_ONLY in properties
    return OpProperty.NONDETERMINISTIC not in properties
