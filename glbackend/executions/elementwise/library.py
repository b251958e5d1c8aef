"""Extracts from glsl/elementwise/ only the functions that a shader calls, since compile time grows with source size.

Those files are templates, with `$T` for the type. A definition starts in the first column, and is one line or ends
with a brace in the first column. Names start with `op_`, for the table's functions, or `math_`, for their helpers.
"""

import functools
import re
from collections.abc import Iterable

from glbackend.core.spec import DType
from glbackend.shader.accessors import get_glsl_type
from glbackend.shader.source import instantiate_template

_DEFINITION = re.compile(r"^\w+ (\w+)\([^{]*\{(?:[^\n]+|\n.*?^\})", re.MULTILINE | re.DOTALL)
_CALL = re.compile(r"\b((?:op|math)_\w+)\(")
_FLOAT_FILES = ("arithmetic", "exponential", "trigonometric")


def generate_library(functions: Iterable[tuple[str, DType]]) -> str:
    """Return GLSL that defines `op_<name>`, after its callees, for each (name, dtype) of `functions`."""
    included: dict[str, None] = {}

    def include_function(name: str, definitions: dict[str, str]) -> None:
        text = definitions[name]
        if text not in included:
            for callee in _CALL.findall(text)[1:]:
                include_function(callee, definitions)
            included[text] = None

    for name, dtype in functions:
        include_function(f"op_{name}", _load_definitions(dtype))
    return "".join(text + "\n" for text in included)


@functools.cache
def _load_definitions(dtype: DType) -> dict[str, str]:
    is_64_bit = dtype.itemsize == 8
    bits = 64 if is_64_bit else 32
    files = ["real", *(f"float{bits}/{name}" for name in _FLOAT_FILES)] if dtype.kind == "f" else ["integer"]
    values = {
        "T": get_glsl_type(dtype),
        "U": "uint64_t" if is_64_bit else "uint",
        "bits": bits,
        "lf": "lf" if is_64_bit else "",
    }
    text = "".join(instantiate_template(f"elementwise/{file}.glsl", **values) for file in ["common", *files])
    return {match[1]: match[0] for match in _DEFINITION.finditer(text)}
