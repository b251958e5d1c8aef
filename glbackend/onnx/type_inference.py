"""ONNX's type inference, extended past the operators that have no schema there, such as com.microsoft's.

It works on the protobuf, ahead of the import, since the bodies of some function operators depend on their input types.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import onnx
from onnx import TensorProto, helper

from glbackend.onnx.schemas import find_schema, get_node_opset, get_opset_versions, normalize_domain

_DOMAIN = "glbackend.types"
_UNKNOWN_SHAPE = "glbackend.unknown_shape"


class _TypeRule(NamedTuple):
    """An output has the element type of the input at `input_index`, or `default` if that input is absent."""

    input_index: int | None = 0
    default: int = TensorProto.FLOAT


_FLOAT = _TypeRule(None)
# By operator and output index. Every other output has the element type of the first input.
_RULES = {
    ("DequantizeLinear", 0): _TypeRule(1),
    ("EmbedLayerNormalization", 0): _TypeRule(2),
    ("EmbedLayerNormalization", 1): _TypeRule(None, TensorProto.INT32),
    ("EmbedLayerNormalization", 2): _TypeRule(2),
    ("MatMulIntegerToFloat", 0): _TypeRule(2),
    ("QGemm", 0): _TypeRule(8),
    ("QLinearConcat", 0): _TypeRule(1),
    ("QLinearWhere", 0): _TypeRule(1),
    ("QuantizeLinear", 0): _TypeRule(2, TensorProto.UINT8),
    ("SimplifiedLayerNormalization", 0): _TypeRule(1),
    ("SimplifiedLayerNormalization", 1): _FLOAT,
    ("SkipLayerNormalization", 1): _FLOAT,
    ("SkipLayerNormalization", 2): _FLOAT,
    ("SkipSimplifiedLayerNormalization", 1): _FLOAT,
    ("SkipSimplifiedLayerNormalization", 2): _FLOAT,
}


def get_subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def iterate_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield each node, followed by the nodes of its subgraphs."""
    for node in nodes:
        yield node
        for graph in get_subgraphs(node):
            yield from iterate_nodes(graph.node)


def infer_types(model: onnx.ModelProto) -> onnx.GraphProto:
    """Return a graph with the nodes of `model` in the same order, and the types that could be inferred."""
    opsets = get_opset_versions(model.opset_import)
    typed = onnx.ModelProto()
    typed.CopyFrom(model)
    typed.opset_import.add(domain=_DOMAIN, version=1)
    typed.graph.input.append(helper.make_tensor_value_info(_UNKNOWN_SHAPE, TensorProto.INT64, [None]))
    for index, node in enumerate(iterate_nodes(typed.graph.node)):
        if find_schema(node.op_type, normalize_domain(node.domain), get_node_opset(node, opsets)) is None:
            typed.functions.append(_replace_with_typed_call(node, f"node_{index}", opsets[""]))
    try:
        return onnx.shape_inference.infer_shapes(typed).graph
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return model.graph


def _replace_with_typed_call(node: onnx.NodeProto, name: str, opset: int) -> onnx.FunctionProto:
    """Make `node` call the returned function, whose outputs have the node's element types and unknown shapes."""
    arguments, parameters, results, body = [_UNKNOWN_SHAPE], ["shape"], [], []
    present = {index: value for index, value in enumerate(node.input) if value}
    for index, output in enumerate(node.output):
        if not output:
            continue
        rule, source = _RULES.get((node.op_type, index), _TypeRule()), f"source_{index}"
        if rule.input_index in present:
            arguments.append(present[rule.input_index])
            parameters.append(source)
        else:
            body.append(helper.make_node("Cast", ["shape"], [source], to=rule.default))
        results.append(f"result_{index}")
        body.append(helper.make_node("Reshape", [source, "shape"], results[-1:]))
    node.domain, node.op_type, node.overload = _DOMAIN, name, ""
    node.input[:], node.output[:] = arguments, list(filter(None, node.output))
    return helper.make_function(_DOMAIN, name, parameters, results, body, [helper.make_opsetid("", opset)])
