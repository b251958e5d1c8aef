"""Converts an ONNX model to the IR."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from glbackend.compiler.support import count_unsupported_nodes, describe_unsupported_node
from glbackend.core.spec import TensorSpec
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.ir.graph import Graph, Node, TensorData, Value
from glbackend.onnx.functions import inline_functions
from glbackend.onnx.schemas import check_node, get_node_opset, get_opset_versions, normalize_domain
from glbackend.onnx.scope import Scope, close_subgraphs
from glbackend.onnx.signature import make_graph_input, make_node_arg
from glbackend.onnx.small_integers import widen_small_integers
from glbackend.onnx.tensors import get_numpy_dtype, read_tensor
from glbackend.onnx.text import decode_text
from glbackend.onnx.topological_sort import sort_topologically
from glbackend.onnx.wire import RawWeights
from glbackend.ops.control_flow import LOOP

# Attributes that hold an ONNX element type. Operators receive a NumPy dtype.
_DTYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "output_datatype", "precision"}
_CONSTANT_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}

type _Initializers = Mapping[str, TensorData | UnsupportedError]


def import_model(model: onnx.ModelProto, path: Path | None = None, raw_weights: RawWeights | None = None) -> Graph:
    """Return the graph of `model`, with which it shares no memory.

    `path` is the model's file, if it has external data. `raw_weights` is from `load_model`, and is emptied, so that
    each weight can be freed once it is on the device.
    """
    importer = _Importer(get_opset_versions(model.opset_import), path)
    initializers = importer.import_initializers(model.graph, raw_weights or {})
    try:
        graph, scope = importer.import_graph(model.graph, initializers)
    except RecursionError:
        raise UnsupportedError("If, Loop and Scan are nested too deep") from None
    if count_unsupported_nodes(graph):
        try:
            graph, scope = importer.import_graph(inline_functions(model, importer.is_supported), initializers)
        except UnicodeDecodeError as error:
            raise InvalidArgumentError("the model is damaged: one of its names is not valid UTF-8") from error
    for name in scope.free_values:
        raise InvalidArgumentError(f"nothing in the model produces {name!r}")
    widen_small_integers(graph)
    return graph


class _Importer:
    def __init__(self, opsets: Mapping[str, int], path: Path | None) -> None:
        self._opsets, self._path = opsets, path

    def import_initializers(self, proto: onnx.GraphProto, raw_weights: RawWeights) -> _Initializers:
        """Return each initializer's array, or the error that its data type raises."""
        stored: dict[str, Any] = {x.name: (x, raw_weights.pop(k, None)) for k, x in enumerate(proto.initializer)}
        stored.update((tensor.values.name, (tensor, None)) for tensor in proto.sparse_initializer)
        initializers: dict[str, TensorData | UnsupportedError] = {}
        for name, (tensor, data) in stored.items():
            try:
                initializers[decode_text(name)] = read_tensor(tensor, self._path, data)
            except UnsupportedError as error:
                initializers[decode_text(name)] = error
        return initializers

    def import_graph(
        self, proto: onnx.GraphProto, initializers: _Initializers, *, is_subgraph: bool = False
    ) -> tuple[Graph, Scope]:
        # Old files list their initializers as inputs too.
        inputs = [x for x in proto.input if decode_text(x.name) not in initializers]
        graph, scope = Graph(map(_import_subgraph_input if is_subgraph else _import_model_input, inputs)), Scope()
        for value in graph.inputs:
            scope.add_input(value)
        for name, data in initializers.items():
            value = scope.define_name(name, "an initializer")
            if isinstance(data, UnsupportedError):
                graph.insert_node(node := Node("Constant", [], [value]))
                node.unsupported_reason = str(data)
            else:
                value.set_constant(data)
        for node_proto in proto.node:
            graph.insert_node(node := self._import_node(node_proto, scope))
            if node.op == "Constant" and not node.unsupported_reason:
                graph.remove_node(node)
                for value in filter(None, node.outputs):
                    value.set_constant(node.attributes["value"])
        if not all(output.name for output in proto.output):
            raise InvalidArgumentError("an output of the model has no name")
        graph.outputs = [scope.resolve_name(decode_text(output.name)) for output in proto.output]
        sort_topologically(graph)
        return graph, scope

    def is_supported(self, proto: onnx.NodeProto) -> bool:
        return describe_unsupported_node(self._import_node(proto, Scope())) is None

    def _import_node(self, proto: onnx.NodeProto, scope: Scope) -> Node:
        domain, opset = normalize_domain(proto.domain), get_node_opset(proto, self._opsets)
        op_type = decode_text(proto.op_type)
        op = f"{domain}::{op_type}" if domain else op_type
        node = Node(op, (), (), name=decode_text(proto.name))
        subgraph_scopes: dict[Graph, Scope] = {}
        try:
            if op.startswith("glbackend."):
                raise UnsupportedError("its name is reserved")
            check_node(proto, opset)
            for attribute in proto.attribute:
                if attribute.HasField("t") and op != "Constant":
                    get_numpy_dtype(attribute.t.data_type)
                if attribute.type == onnx.AttributeProto.GRAPH:
                    value, subgraph_scopes[value] = self._import_subgraph(attribute.g, op)
                    node.attributes[decode_text(attribute.name)] = value
                else:
                    node.attributes[decode_text(attribute.name)] = self._import_attribute(attribute)
            if op == "Constant":
                node.attributes = {"value": _get_constant_data(node.attributes)}
        except UnsupportedError as error:
            node.unsupported_reason = str(error)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{node}: {error}") from error
        node.attributes.setdefault("opset", opset)  # QLinearSoftmax has an attribute of this name
        input_names = list(map(decode_text, proto.input))
        if subgraph_scopes:
            input_names += (captured_names := close_subgraphs(subgraph_scopes))
            node.attributes["captured"] = len(captured_names)
        node.set_inputs([scope.resolve_name(name) if name else None for name in input_names])
        node.set_outputs([scope.define_name(decode_text(name), node) if name else None for name in proto.output])
        return node

    def _import_subgraph(self, proto: onnx.GraphProto, op: str) -> tuple[Graph, Scope]:
        graph, scope = self.import_graph(proto, self.import_initializers(proto, {}), is_subgraph=True)
        graph.declared_outputs = [_get_declared_spec(output, unknown_size=0) for output in proto.output]
        if op == LOOP:  # the iteration index and the condition have one element, whatever their declared sizes
            for value, value_info in zip(graph.inputs[:2], proto.input, strict=False):
                value.declared_shape = (1,) * len(value_info.type.tensor_type.shape.dim)
        return graph, scope

    def _import_attribute(self, attribute: onnx.AttributeProto) -> Any:
        try:
            value = helper.get_attribute_value(attribute)
        except ValueError as error:
            raise InvalidArgumentError(f"its attribute {attribute.name!r} has no value") from error
        if attribute.name in _DTYPE_ATTRIBUTES and isinstance(value, int):
            return get_numpy_dtype(value) if value else None
        return tuple(map(self._convert_item, value)) if isinstance(value, list) else self._convert_item(value)

    def _convert_item(self, value: Any) -> Any:
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return read_tensor(value, self._path)
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def _import_model_input(value_info: onnx.ValueInfoProto) -> Value:
    try:
        return make_graph_input(make_node_arg(value_info))
    except (InvalidArgumentError, UnsupportedError):  # a session reports this after the unsupported operators
        return Value(decode_text(value_info.name))


def _import_subgraph_input(value_info: onnx.ValueInfoProto) -> Value:
    """No run checks a subgraph's inputs against their declarations, so the dtype and the rank stay unknown."""
    value = Value(decode_text(value_info.name))
    if spec := _get_declared_spec(value_info, unknown_size=None):
        value.declared_shape = spec.shape
    return value


def _get_constant_data(attributes: Mapping[str, Any]) -> TensorData:
    if len(attributes) != 1:
        raise InvalidArgumentError(f"it has {len(attributes)} values, but must have one")
    ((name, value),) = attributes.items()
    if name not in ("value", "sparse_value", *_CONSTANT_TYPES):
        raise UnsupportedError(f"attribute {name!r}")
    return np.asarray(value, _CONSTANT_TYPES.get(name))


def _get_declared_spec(value_info: onnx.ValueInfoProto, unknown_size: int | None) -> TensorSpec | None:
    """Return None if the dtype is missing, or if the shape is incomplete and no `unknown_size` completes it."""
    tensor = value_info.type.tensor_type
    sizes = [x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else unknown_size for x in tensor.shape.dim]
    shape = tuple(size for size in sizes if size is not None)
    if len(shape) < len(sizes) or (unknown_size is None and not tensor.HasField("shape")):
        return None
    try:
        return TensorSpec(shape, get_numpy_dtype(tensor.elem_type))
    except (InvalidArgumentError, UnsupportedError):
        return None
