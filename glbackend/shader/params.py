"""Shader parameters, which vary without recompilation: the declaration and the bytes of a std140 uniform block."""

import functools
import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glbackend.core.integer_math import round_up
from glbackend.core.symbolic.values import Symbolic, SymbolicInt, SymbolicObject, apply_function, get_value
from glbackend.errors import InvalidArgumentError, UnsupportedError


class Divisor:
    """A shader parameter for exact integer division by a multiplication and a shift.

    For a parameter d, a shader can use `divide(i, d)`, `peel(i, d)` and `d.value`, where i is not negative.

    Args:
        value: The divisor, which must be less than 2³¹. A value of 0, the size of an empty axis, is replaced by 1.
    """

    __slots__ = ("data",)

    def __init__(self, value: int) -> None:
        self.data = apply_function(_pack_divisor, value) if isinstance(value, Symbolic) else _pack_divisor(int(value))


@functools.lru_cache(maxsize=4096)
def _pack_divisor(value: int) -> bytes:
    """Return the value, the multiplier and the shift."""
    if value >= 2**32:
        raise UnsupportedError(f"a size or attribute does not fit 32 bits ({value})")
    value = max(1, value)
    shift = (value - 1).bit_length()
    return struct.pack("<3I", value, -(-(1 << (31 + shift)) // value), shift)


class SymbolicBlock(NamedTuple):
    """A uniform block that depends on sizes."""

    data: bytes  # for the sizes that are being recorded
    fields: list[tuple[int, str, Any]]  # the offset, the `struct` code and the value of each symbolic parameter


Scalar = int | float | np.number[Any] | Divisor
Param = Scalar | Sequence[Scalar]
# Each parameter's name, its GLSL type, and its length if it is an array.
UniformSignature = tuple[tuple[str, str, int | None], ...]

_GLSL_TYPES: dict[type, str] = {
    int: "int", bool: "int", np.int32: "int", np.int64: "int", np.uint32: "uint",
    float: "float", np.float32: "float", np.float64: "float", Divisor: "Divisor", SymbolicInt: "int",
}  # fmt: skip
_STRUCT_CODES = {"int": "i", "uint": "I", "float": "f", "Divisor": "12s"}
_VECTOR_PREFIXES = {"int": "ivec", "uint": "uvec", "float": "vec"}
_SYMBOLIC_TYPES = frozenset([SymbolicInt, SymbolicObject])


def pack_params(params: Mapping[str, Param]) -> tuple[UniformSignature, Any]:
    """Return the signature of the uniform block that holds `params`, and its bytes or else its `SymbolicBlock`."""
    values: list[Any] = list(params.values())
    types = tuple(map(type, values))
    if SymbolicObject in types:
        types = tuple([type(x.value if isinstance(x, Symbolic) else x) for x in values])
    arrays: list[Any] = []
    for index in _find_compound_indices(types):
        if types[index] is Divisor:
            values[index] = values[index].data
            continue
        items: Any = values[index] or (0,)  # GLSL has no empty arrays
        item_type = type(items[0].value if isinstance(items[0], Symbolic) else items[0])
        arrays.append((item_type, len(items)))
        values[index : index + 1] = [divisor.data for divisor in items] if item_type is Divisor else items
    signature, layout, fields = _compute_layout(tuple(params), types, *arrays)
    try:
        if _SYMBOLIC_TYPES.isdisjoint(map(type, values)):
            return signature, layout.pack(*values)
        symbolic_fields = [(*field, x) for field, x in zip(fields, values, strict=True) if isinstance(x, Symbolic)]
        return signature, SymbolicBlock(layout.pack(*map(get_value, values)), symbolic_fields)
    except (struct.error, OverflowError) as error:
        raise UnsupportedError(f"a size or attribute does not fit 32 bits ({error})") from error


def join_blocks(blocks: Sequence[bytes | SymbolicBlock], alignment: int) -> tuple[Any, list[int]]:
    """Return the bytes of `blocks`, which are symbolic if a block is, and each one's size after padding."""
    data, sizes, fields = b"", [], []
    for block in blocks:
        block_data, block_fields = block if isinstance(block, SymbolicBlock) else (block, [])
        fields += [(len(data) + offset, code, value) for offset, code, value in block_fields]
        sizes.append(round_up(len(block_data), alignment))
        data += block_data.ljust(sizes[-1], b"\0")
    layout, values, end = "<", [], 0
    for offset, code, value in [*fields, (len(data), "0s", b"")]:
        if offset > end:  # the constant parameters between two symbolic ones are one field
            layout += f"{offset - end}s"
            values.append(data[end:offset])
        layout, end = layout + code, offset + struct.calcsize(code)
        values.append(value)
    return apply_function(struct.Struct(layout).pack, *values), sizes


@functools.cache
def _find_compound_indices(types: tuple[type, ...]) -> list[int]:
    """Return the indices of the divisors and arrays, in descending order."""
    return [k for k in range(len(types))[::-1] if issubclass(types[k], Divisor | tuple | list)]


@functools.cache
def _compute_layout(
    names: tuple[str, ...], types: tuple[type, ...], *arrays: tuple[type, int]
) -> tuple[UniformSignature, struct.Struct, list[tuple[int, str]]]:
    """Return a block's signature, its layout, and the offset and `struct` code of each scalar.

    `arrays` has the item type and length of each array, in reverse order.
    """
    signature, fields, remaining_arrays, size = [], [], list(arrays), 0
    for name, param_type in zip(names, types, strict=True):
        item_type, length = remaining_arrays.pop() if issubclass(param_type, tuple | list) else (param_type, None)
        if item_type not in _GLSL_TYPES:
            raise InvalidArgumentError(
                f"parameter {name} must be an int, a float, a Divisor or a list, not {item_type.__name__}"
            )
        signature.append((name, glsl_type := _GLSL_TYPES[item_type], length))
        alignment = stride = 4
        if _is_vector(glsl_type, length):
            alignment = 8 if length == 2 else 16
        elif length is not None or glsl_type == "Divisor":  # std140 gives structs and array elements 16 bytes each
            alignment = stride = 16
        start = round_up(size, alignment)
        size = start + stride * (length or 1)
        fields += [(offset, _STRUCT_CODES[glsl_type]) for offset in range(start, size, stride)]
    layout = "<"
    for offset, code in fields:
        layout += "x" * (offset - struct.calcsize(layout)) + code
    return tuple(signature), struct.Struct(layout + "x" * (size - struct.calcsize(layout))), fields


def _is_vector(glsl_type: str, length: int | None) -> bool:
    """A vector is indexed like an array, at a quarter of the size. Each 64 bytes of uniforms cost a dispatch 0.1 µs."""
    return glsl_type in _VECTOR_PREFIXES and length in (2, 3, 4)


def _declare_member(name: str, glsl_type: str, length: int | None) -> str:
    if _is_vector(glsl_type, length):
        return f"{_VECTOR_PREFIXES[glsl_type]}{length} {name}"
    return f"{glsl_type} {name}[{length}]" if length else f"{glsl_type} {name}"


def declare_uniform_block(signature: UniformSignature) -> str:
    members = "".join(f"  {_declare_member(*parameter)};\n" for parameter in signature)
    return (
        "struct Divisor { int value; uint magic; uint shift; uint unused; };\n"
        f"layout(std140, binding = 0) uniform Params {{\n{members}}};\n"
    )
