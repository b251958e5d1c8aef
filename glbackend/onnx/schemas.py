"""Checks nodes against the ONNX schemas of their operators."""

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import onnx
from onnx.defs import OpSchema

from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.onnx.text import decode_text

OLDEST_OPSET = 7
# Marks a node from a function's body with that function's opset, which need not be the model's.
OPSET_METADATA_KEY = "glbackend.opset"

# Runtimes differ on what any value but 0 and 1 means for these.
_BOOLEAN_ATTRIBUTES = frozenset([
    "align_corners", "allowzero", "antialias", "ceil_mode", "center_point_box", "count_include_pad", "exclude_outside",
    "exclusive", "fmod", "interleaved", "is_causal", "keepdims", "largest", "layout", "noop_with_empty_axes",
    "periodic", "reverse", "select_last_index", "sorted", "storage_order", "training_mode",
])  # fmt: skip


def normalize_domain(name: str) -> str:
    return "" if name == "ai.onnx" else decode_text(name)


def get_opset_versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {normalize_domain(entry.domain): entry.version for entry in imports}


def get_node_opset(node: onnx.NodeProto, opsets: Mapping[str, int]) -> int:
    for entry in node.metadata_props:
        if entry.key == OPSET_METADATA_KEY and entry.value.isdecimal():
            return int(entry.value)
    domain = normalize_domain(node.domain)
    if not domain and domain not in opsets:
        raise InvalidArgumentError("the model does not say which opset it uses")
    return opsets.get(domain, 1)


@functools.lru_cache(maxsize=1024)
def find_schema(op_type: str, domain: str, opset: int) -> OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, opset, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


class _Constraints(NamedTuple):
    """A schema's constraints as Python values, since reading them from the schema is slow."""

    input_counts: range
    output_counts: range
    required_inputs: dict[int, str]
    required_attributes: frozenset[str]
    attribute_types: dict[str, int]
    is_outdated: bool


@functools.lru_cache(maxsize=1024)
def _get_constraints(op_type: str, domain: str, opset: int) -> _Constraints | None:
    schema = find_schema(op_type, domain, opset)
    if schema is None or opset > onnx.defs.onnx_opset_version():
        return None
    oldest_supported = find_schema(op_type, domain, OLDEST_OPSET) if not domain and opset < OLDEST_OPSET else schema
    return _Constraints(
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        {i: x.name for i, x in enumerate(schema.inputs) if x.option == OpSchema.FormalParameterOption.Single},
        frozenset(name for name, attribute in schema.attributes.items() if attribute.required),
        {name: int(attribute.type) for name, attribute in schema.attributes.items()},  # type: ignore[call-overload]
        is_outdated=oldest_supported is None or oldest_supported.since_version != schema.since_version,
    )


def check_node(node: onnx.NodeProto, opset: int) -> None:
    """Raise if `node` violates its schema. `onnx.checker` is much slower, and rejects harmless exporter deviations."""
    constraints = _get_constraints(node.op_type, normalize_domain(node.domain), opset)
    if constraints is None:
        return
    if constraints.is_outdated:
        raise UnsupportedError(f"opset {opset}; the oldest supported is {OLDEST_OPSET}")
    for kind, names, allowed in (
        ("input", node.input, constraints.input_counts),
        ("output", node.output, constraints.output_counts),
    ):
        if len(names) not in allowed:
            limit = f"at least {allowed[0]}" if len(names) < allowed[0] else f"at most {allowed[-1]}"
            raise InvalidArgumentError(f"it has {len(names)} {kind}(s), and must have {limit}")
    for index, name in enumerate(node.input):
        if not name and index in constraints.required_inputs:
            raise InvalidArgumentError(f"its input {constraints.required_inputs[index]} is missing")
    missing = set(constraints.required_attributes)
    for attribute in node.attribute:
        missing.discard(attribute.name)
        if attribute.type != (expected_type := constraints.attribute_types.get(attribute.name, attribute.type)):
            given, expected = (onnx.AttributeProto.AttributeType.Name(kind) for kind in (attribute.type, expected_type))
            raise InvalidArgumentError(f"its attribute {attribute.name!r} is {given}, not {expected}")
        if attribute.name in _BOOLEAN_ATTRIBUTES and attribute.i not in (0, 1):
            raise InvalidArgumentError(f"its attribute {attribute.name!r} must be 0 or 1, not {attribute.i}")
    if missing:
        raise InvalidArgumentError(f"its attribute {min(missing)!r} is missing")
