"""Stores float32 weights and activations as float16, where that is safe. All arithmetic stays in float32.

GEMMs and expressions read and write either dtype, so no node is added or split. An activation is converted only if it
derives from a GEMM or an embedding table, and if its consumers allow that: see `requirements.py`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from glbackend.compiler.precision.requirements import (
    PrecisionRequirement,
    compute_requirements,
    find_weights,
    fits_float16,
    get_dtype_preserving_indices,
    get_expression,
    is_gemm,
)
from glbackend.compiler.type_inference import infer_graph_types, infer_node_types
from glbackend.core.spec import FLOAT16, FLOAT32
from glbackend.core.tensor import read_array
from glbackend.errors import check_choice
from glbackend.executions.elementwise.expression import make_cast, make_inputs
from glbackend.ir.graph import Graph, Node, TensorData, Value, make_constant
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.registry import MAX_HOST_ELEMENTS

Precision = Literal["fp32", "fp16"]


def validate_precision(precision: Precision) -> Precision:
    check_choice("precision", precision, Precision)
    return precision


def convert_to_float16(graph: Graph) -> None:
    """Runs after fusion, and before weights are packed. The graph's inputs and outputs keep their dtypes."""
    nodes = [node for node in graph if not all(y.is_shape_derived for y in node.outputs if y)]
    for node in nodes:
        _infer_from_any_operand(node)
    converted = _select_activations(nodes, compute_requirements(graph, nodes))
    # All are selected before any is replaced, since the selection tests the constants' dtypes.
    selected_constants = [(node, _select_constants(node, converted)) for node in nodes]
    copies: dict[Value | None, Value] = {}
    for node, constants in selected_constants:
        for index, data in constants.items():
            if node.inputs[index] not in copies:
                copies[node.inputs[index]] = make_constant(read_array(data).astype(FLOAT16))
            node.set_input(index, copies[node.inputs[index]])
    converted.update(copies.values())
    for node in nodes:
        if (node.op == ELEMENTWISE or is_gemm(node)) and not converted.isdisjoint([*node.inputs, *node.outputs]):
            _add_casts(node, converted)
    infer_graph_types(graph)


def _get_inputs(node: Node, indices: Iterable[int]) -> dict[int, Value]:
    return {index: x for index in indices if (x := node.get_input(index))}


def _infer_from_any_operand(node: Node) -> None:
    """Infer the output dtypes where only some of the inputs that must share a dtype have a known one.

    A loop body's MatMul thus gets its dtype from the weights. The inputs themselves stay unknown.
    """
    operands = _get_inputs(node, (0, 1) if is_gemm(node) else get_dtype_preserving_indices(node)).values()
    dtype = next((x.dtype for x in operands if x.dtype is not None), None)
    unknown = [x for x in operands if x.dtype is None]
    for x in unknown:
        x.dtype = dtype
    infer_node_types(node)
    for x in unknown:
        x.dtype = None


def _select_activations(nodes: Sequence[Node], requirements: Mapping[Value, PrecisionRequirement]) -> set[Value]:
    """Return the node outputs to store as float16.

    The values that dtype-preserving nodes connect form a group, which is converted as a whole or not at all.
    """
    groups: dict[Value, set[Value]] = {}
    activations: set[Value] = set()
    candidates: set[Value] = set()  # the float32 activations whose producers can write float16
    embeddings: set[Value] = set()  # rows of a table, which are known not to overflow
    for node in nodes:
        outputs = list(filter(None, node.outputs))
        preserved = _get_inputs(node, get_dtype_preserving_indices(node)).values()
        constants = [x.constant for x in preserved if x.constant is not None]
        is_lookup = node.op == "Gather" and any(x.ndim == 2 and x.size > MAX_HOST_ELEMENTS for x in constants)
        if is_lookup or (preserved and embeddings.issuperset(preserved)):
            embeddings.update(outputs)
        if is_lookup or is_gemm(node) or not activations.isdisjoint(node.inputs):
            activations.update(outputs)
            if is_gemm(node) or node.op == ELEMENTWISE or (preserved and all(map(fits_float16, constants))):
                candidates.update(y for y in outputs if y.dtype == FLOAT32)
        _merge_groups(groups, [*outputs, *(x for x in preserved if x.constant is None)])

    def is_convertible(value: Value) -> bool:
        limit = PrecisionRequirement.FLOAT32_RANGE if value in embeddings else PrecisionRequirement.NONE
        return value in candidates and requirements[value] <= limit

    distinct_groups = {id(group): group for group in groups.values()}.values()
    return {value for group in distinct_groups if all(map(is_convertible, group)) for value in group}


def _merge_groups(groups: dict[Value, set[Value]], values: Iterable[Value]) -> None:
    merged = set[Value]().union(*(groups.get(value, {value}) for value in values))
    groups.update(dict.fromkeys(merged, merged))


def _select_constants(node: Node, converted: set[Value]) -> dict[int, TensorData]:
    """Return the constant inputs of `node` to store as float16, by index."""
    if node.outputs[0] in converted and (indices := get_dtype_preserving_indices(node)):
        return {index: x.constant for index, x in _get_inputs(node, indices).items() if x.constant is not None}
    return {index: data for index, data in find_weights(node).items() if fits_float16(data)}


def _add_casts(node: Node, converted: set[Value]) -> None:
    """Make an expression or an epilogue widen its float16 operands, and round its result if that is converted."""
    expression, operands = get_expression(node)
    needs_cast = [x in converted for x in operands]
    if is_gemm(node):
        needs_cast[0] = not converted.isdisjoint(node.inputs[:2])
    inputs = make_inputs(len(operands))
    expression = expression.substitute(
        [make_cast(x, FLOAT32) if is_cast else x for x, is_cast in zip(inputs, needs_cast, strict=True)]
    )
    attribute = "epilogue" if is_gemm(node) else "expression"
    node.attributes[attribute] = make_cast(expression, FLOAT16) if node.output in converted else expression
