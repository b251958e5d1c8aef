"""Inlines function bodies: those of the model's own functions, and those in the schemas of unsupported operators."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import onnx
import onnx.inliner
from onnx import helper

from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.onnx.schemas import OPSET_METADATA_KEY, find_schema, get_node_opset, get_opset_versions, normalize_domain
from glbackend.onnx.type_inference import get_subgraphs, infer_types, iterate_nodes
from glbackend.ops.registry import MAX_HOST_ELEMENTS

MAX_CALL_DEPTH = 32
MAX_INLINED_NODES = 500_000
_CALL_DOMAIN = "glbackend.calls"  # the domain of the bodies that are about to be inlined

_TypesByName = Mapping[str, onnx.TypeProto]


def inline_functions(model: onnx.ModelProto, is_supported: Callable[[onnx.NodeProto], bool]) -> onnx.GraphProto:
    """Return the model's graph with each unsupported node replaced by its function body. Its large initializers
    have become inputs, since every round of inlining copies the model."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    opsets = get_opset_versions([*(entry for f in model.functions for entry in f.opset_import), *model.opset_import])
    inlined = _copy_without_weights(model, {"": onnx.defs.onnx_opset_version(), **opsets, _CALL_DOMAIN: 1})
    remaining_nodes = MAX_INLINED_NODES
    for depth in range(MAX_CALL_DEPTH):
        # The model's own functions come first, since they hide types from inference.
        keyed = ((node, (node.domain, node.op_type, node.overload)) for node in iterate_nodes(inlined.graph.node))
        calls = [(node, functions[key]) for node, key in keyed if key in functions and not is_supported(node)]
        calls = calls or list(_iterate_schema_calls(inlined, opsets, is_supported))
        if not calls:
            return inlined.graph
        for index, (node, function) in enumerate(calls):
            body = inlined.functions.add()
            body.CopyFrom(function)
            remaining_nodes -= _bind_call(node, body, f"call_{depth}_{index}", inlined)
            if remaining_nodes < 0:
                raise UnsupportedError(f"the model's functions expand to over {MAX_INLINED_NODES:,} nodes")
        try:
            inlined = onnx.inliner.inline_local_functions(inlined)
        except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
            raise InvalidArgumentError(f"a function of the model cannot be inlined: {error}") from error
    raise UnsupportedError(f"the model's functions are recursive, or nested over {MAX_CALL_DEPTH} deep")


def _copy_without_weights(model: onnx.ModelProto, opsets: Mapping[str, int]) -> onnx.ModelProto:
    source = model.graph
    graph = helper.make_graph(source.node, "inlined", source.input, source.output, value_info=source.value_info)
    input_names = {value.name for value in source.input}
    stored = [(tensor, tensor.dims) for tensor in source.initializer]
    for tensor, dims in stored + [(sparse.values, sparse.dims) for sparse in source.sparse_initializer]:
        if tensor.name in input_names:
            continue
        if math.prod(dims) <= MAX_HOST_ELEMENTS and dims == tensor.dims and not tensor.external_data:
            graph.initializer.append(tensor)  # inference may need its values
        else:
            graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, dims))
    return helper.make_model(graph, opset_imports=list(itertools.starmap(helper.make_opsetid, opsets.items())))


def _iterate_schema_calls(
    model: onnx.ModelProto, opsets: Mapping[str, int], is_supported: Callable[[onnx.NodeProto], bool]
) -> Iterator[tuple[onnx.NodeProto, onnx.FunctionProto]]:
    types: list[_TypesByName] = []
    for index, node in enumerate(iterate_nodes(model.graph.node)):
        opset = get_node_opset(node, opsets)
        schema: Any = find_schema(node.op_type, normalize_domain(node.domain), opset)
        if schema is None or not (schema.has_function or schema.has_context_dependent_function) or is_supported(node):
            continue
        if any(attribute.name not in schema.attributes for attribute in node.attribute):
            continue  # the body would ignore the unknown attribute
        if schema.has_function:
            version = _select_body_version(schema.function_opset_versions, opset)
            data = schema.get_function_with_opset_version(version)
        else:
            types = types or list(_iterate_visible_types(infer_types(model), {}))
            data = _build_context_dependent_body(schema, node, opset, types[index])
        function = onnx.FunctionProto.FromString(data)
        if function.node and function.output:  # a failed body builder leaves nodes but no signature
            defaults = (attribute.default_value for attribute in schema.attributes.values())
            function.attribute_proto.extend(default for default in defaults if default.name)
            yield node, function


def _select_body_version(versions: list[int], opset: int) -> int:
    """Some bodies are written only for a later opset than their operator's."""
    return max((version for version in versions if version <= opset), default=min(versions))


def _build_context_dependent_body(schema: Any, node: onnx.NodeProto, opset: int, types: _TypesByName) -> bytes:
    """Return empty bytes if the schema has no body for these attributes and types."""
    version = _select_body_version(schema.context_dependent_function_opset_versions, opset)
    input_types = [types.get(name, onnx.TypeProto()).SerializeToString() for name in node.input]
    build = schema.get_context_dependent_function_with_opset_version
    try:
        return bytes(build(version, node.SerializeToString(), input_types))
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError):
        return b""


def _iterate_visible_types(graph: onnx.GraphProto, outer: _TypesByName) -> Iterator[_TypesByName]:
    """Yield the types that are in scope at each node, in the order of `iterate_nodes`."""
    types = {**outer, **{x.name: helper.make_tensor_type_proto(x.data_type, x.dims) for x in graph.initializer}}
    types.update((x.name, x.type) for x in (*graph.output, *graph.value_info, *graph.input) if x.type.ListFields())
    for node in graph.node:
        yield types
        for subgraph in get_subgraphs(node):
            yield from _iterate_visible_types(subgraph, types)


def _bind_call(call: onnx.NodeProto, body: onnx.FunctionProto, name: str, model: onnx.ModelProto) -> int:
    """Make `body` the function of this one call, in the form that onnx's inliner needs. Return its node count."""
    explicit_names = {attribute.name for attribute in call.attribute}
    call.attribute.extend(default for default in body.attribute_proto if default.name not in explicit_names)
    opsets = get_opset_versions([*model.opset_import, *body.opset_import])
    nodes = list(iterate_nodes(body.node))
    for node in nodes:
        node.metadata_props.append(
            onnx.StringStringEntryProto(key=OPSET_METADATA_KEY, value=str(get_node_opset(node, opsets)))
        )
        node.name = f"{call.name or call.op_type}/{node.name or node.op_type}"
    del body.opset_import[:]
    body.opset_import.extend(model.opset_import)
    call.domain = body.domain = _CALL_DOMAIN
    call.op_type = body.name = name
    call.overload = body.overload = ""
    return len(nodes)
