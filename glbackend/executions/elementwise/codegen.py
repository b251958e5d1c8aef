"""Generates a GLSL function from an expression."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from glbackend.core.spec import BOOL, FLOAT16, FLOAT32, FLOAT64, DType
from glbackend.core.symbolic.values import apply_function
from glbackend.errors import UnsupportedError
from glbackend.executions.elementwise.barriers import find_barrier_operands
from glbackend.executions.elementwise.expression import Expression, Literal, Term
from glbackend.executions.elementwise.functions import FUNCTIONS
from glbackend.executions.elementwise.library import generate_library
from glbackend.executions.elementwise.types import resolve_types
from glbackend.gl.device import Device
from glbackend.shader.accessors import get_glsl_type, get_glsl_vec4_type
from glbackend.shader.params import Param

_WORD_DECODERS = {
    "float": "uintBitsToFloat({0})",
    "int": "int({0})",
    "uint": "{0}",
    "double": "packDouble2x32(uvec2({0}, {1}))",
    "int64_t": "int64_t(packUint2x32(uvec2({0}, {1})))",
    "uint64_t": "packUint2x32(uvec2({0}, {1}))",
}
# Mesa simplifies chains such as sqrt(x)² and log(exp(x)), which loses their NaNs and overflows.
_OPS_WITH_RESULT_BARRIER = ("sqrt", "rsqrt", "exp", "log")
_POWER_FUNCTIONS = {2: "square", 3: "cube"}
_WORD_DTYPES = {"f": np.float32, "i": np.int32, "u": np.uint32, "b": np.uint32}


class GeneratedCode(NamedTuple):
    """GLSL that defines `expression(x0, x1, …)` for scalars and `expression4` for vec4s.

    Literals are uniforms, so that a new value needs no compilation and the optimiser cannot turn x·0 into 0.
    """

    text: str
    params: dict[str, Param]


class _UniformWords:
    """The 32-bit words of the `literals` uniform."""

    def __init__(self) -> None:
        self.values: list[np.uint32] = []
        self._zeros: dict[int, str] = {}

    def append(self, word: np.uint32) -> str:
        """Add `word`, and return the GLSL expression that reads it."""
        self.values.append(word)
        return f"literals[{len(self.values) - 1}]"

    def get_zero(self, key: int) -> str:
        """Return a GLSL expression that is 0 at run time. The compiler cannot prove those of two keys equal."""
        if key not in self._zeros:
            self._zeros[key] = self.append(np.uint32(0))
        return self._zeros[key]


def generate_function(expression: Expression, dtypes: Sequence[DType], device: Device) -> GeneratedCode:
    """Generate the functions `expression` and `expression4`, for inputs of `dtypes`."""
    return generate_functions({"expression": expression}, dtypes, device)


def generate_functions(expressions: Mapping[str, Expression], dtypes: Sequence[DType], device: Device) -> GeneratedCode:
    """Generate `<name>` and `<name>4` for each of `expressions`. All take the same inputs, of `dtypes`."""
    code = _generate_cached(tuple(expressions.items()), tuple(dtypes))
    if not device.has_int64 and "int64_t" in code.text:
        raise UnsupportedError(f"{device.name} has no 64-bit integers: it lacks GL_ARB_gpu_shader_int64")
    return code


@functools.lru_cache(maxsize=4096)
def _generate_cached(expressions: tuple[tuple[str, Expression], ...], dtypes: tuple[DType, ...]) -> GeneratedCode:
    words = _UniformWords()
    called_functions: list[tuple[str, DType]] = []
    text = "".join(
        _generate_definition(name, expression, dtypes, words, called_functions) for name, expression in expressions
    )
    return GeneratedCode(generate_library(called_functions) + text, {"literals": words.values} if words.values else {})


def _generate_definition(
    name: str,
    expression: Expression,
    dtypes: tuple[DType, ...],
    words: _UniformWords,
    called_functions: list[tuple[str, DType]],
) -> str:
    """Return the GLSL of one expression. Append its literals to `words`, and its callees to `called_functions`."""
    term_types = resolve_types(expression, dtypes)

    def generate_operand(index: int, dtype: DType, is_compared: bool = False) -> str:
        term = expression.terms[index]
        if term.op == "literal":
            return _generate_literal(term.value._replace(weak=False) if is_compared else term.value, dtype, words)
        variable = f"t{index}"
        if helper := _get_conversion_helper(term_types[index].result, dtype):
            called_functions.append((helper, term_types[index].result))
            variable = f"op_{helper}({variable})"
        return _generate_conversion(variable, term_types[index].result, dtype, words)

    lines = []
    barrier_operands = find_barrier_operands(expression)

    def generate_operation(index: int) -> str:
        term, types = expression.terms[index], term_types[index]
        op, operands = _reduce_strength(term, expression)
        is_compared = term.op in FUNCTIONS and FUNCTIONS[term.op].is_predicate
        arguments = [
            generate_operand(operand, dtype, is_compared)
            for operand, dtype in zip(operands, types.arguments, strict=False)
        ]
        if term.op not in FUNCTIONS:
            return arguments[0]
        if types.result.kind == "f":
            for operand_index in barrier_operands[index]:
                arguments[operand_index] = _add_float_barrier(
                    arguments[operand_index], types.result, words, operand_index
                )
        called_functions.append((op, types.arguments[-1]))
        code = _wrap_overflow(f"op_{op}({', '.join(arguments)})", types.result)
        if op in _OPS_WITH_RESULT_BARRIER and index < len(term_types) - 1:
            return _add_float_barrier(code, types.result, words)
        return code

    for index, (term, types) in enumerate(zip(expression.terms, term_types, strict=True)):
        if term.op == "literal":
            continue
        code = f"x{term.value}" if term.op == "input" else generate_operation(index)
        if term.is_node_output and types.result == FLOAT16:
            code = _round_to_float16(code, words)
        lines.append(f"  {get_glsl_type(types.result)} t{index} = {code};\n")
    result = term_types[-1].result
    lines.append(f"  return {generate_operand(len(term_types) - 1, result)};\n")
    scalar_parameters, vec4_parameters = (
        ", ".join(f"{get_type(dtype)} x{i}" for i, dtype in enumerate(dtypes))
        for get_type in (get_glsl_type, get_glsl_vec4_type)
    )
    components = ", ".join(
        f"{name}({', '.join(f'x{i}.{component}' for i in range(len(dtypes)))})" for component in "xyzw"
    )
    vec4_type = get_glsl_vec4_type(result)
    return (
        f"{get_glsl_type(result)} {name}({scalar_parameters}) {{\n{''.join(lines)}}}\n"
        f"{vec4_type} {name}4({vec4_parameters}) {{ return {vec4_type}({components}); }}\n"
    )


def _reduce_strength(term: Term, expression: Expression) -> tuple[str, tuple[int, ...]]:
    """Return the function and operands of `term`, with the powers 2 and 3, which exporters emit, as products."""
    exponent = expression.terms[term.arguments[-1]]
    if term.op == "power" and exponent.op == "literal" and (name := _POWER_FUNCTIONS.get(exponent.value.array.item())):
        return name, term.arguments[:1]
    return term.op, term.arguments


def _generate_literal(literal: Literal, dtype: DType, words: _UniformWords) -> str:
    value = literal.symbol.size if literal.symbol else literal.array
    literal_words = apply_function(_encode_literal, value, literal.weak, dtype)
    uniforms = [words.append(literal_words[index]) for index in range(1 + (dtype.itemsize == 8))]
    return _WORD_DECODERS[get_glsl_type(dtype)].format(*uniforms)


def _encode_literal(value: ArrayLike, is_weak: bool, dtype: DType) -> NDArray[np.uint32]:
    with np.errstate(all="ignore"):
        # float16 chains compute in float32, so a Python number keeps its precision, unless it is compared.
        array = np.asarray(value) if is_weak and dtype == FLOAT16 else np.asarray(value).astype(dtype)
        return (array if dtype.itemsize == 8 else array.astype(_WORD_DTYPES[dtype.kind])).reshape(1).view(np.uint32)


def _get_conversion_helper(source: DType, target: DType) -> str | None:
    """Return the function that must be applied before GLSL's conversion, if any."""
    if source.kind == "f" and target.kind in "iu" and target.itemsize == 8:
        return "truncate64"
    return "round_to_odd" if (source, target) == (FLOAT64, FLOAT16) else None


def _generate_conversion(code: str, source: DType, target: DType, words: _UniformWords) -> str:
    if source == target:
        return code
    if target == BOOL:
        return f"uint({code} != {get_glsl_type(source)}(0))"
    if target == FLOAT16:
        return _round_to_float16(f"float({code})", words)
    if source in (FLOAT16, FLOAT32) and target == FLOAT64:
        return f"double({_add_float_barrier(code, FLOAT32, words)})"
    if source.kind == "f" and target.kind == "u" and target.itemsize < 4:
        code = f"int({code})"  # negative floats wrap, as in NumPy
    converted = _wrap_overflow(f"{get_glsl_type(target)}({code})", target)
    # Compilers merge a conversion with the next one, as in int(float(x)), which drops its rounding.
    if target.kind == "f" and source.itemsize >= 4:
        return _add_float_barrier(converted, target, words)
    if source.kind == "f" and target.kind in "iu" and target.itemsize == 4:
        return f"{get_glsl_type(target)}({_add_barrier(f'uint({converted})', words)})"
    return converted


def _round_to_float16(value: str, words: _UniformWords) -> str:
    """Round the float expression `value` to the nearest float16. NVIDIA merges adjacent conversions incorrectly."""
    bits = f"float16_bits({_add_float_barrier(value, FLOAT32, words)})"
    return f"unpackHalf2x16({_add_barrier(bits, words)}).x"


def _add_barrier(bits: str, words: _UniformWords, key: int = 0) -> str:
    """Return `bits` behind an optimisation barrier: a bitwise OR with a uniform that is 0 at run time."""
    return f"({bits} | {words.get_zero(key)})"


def _add_float_barrier(value: str, dtype: DType, words: _UniformWords, key: int = 0) -> str:
    is_float64 = dtype == FLOAT64
    to_bits, from_bits = (
        ("unpackDouble2x32", "packDouble2x32") if is_float64 else ("floatBitsToUint", "uintBitsToFloat")
    )
    return f"{from_bits}({_add_barrier(f'{to_bits}({value})', words, key)})"


def _wrap_overflow(code: str, dtype: DType) -> str:
    """Wrap `code` to the range of `dtype`, since shaders compute narrow integers in 32 bits."""
    if dtype == BOOL:
        return f"({code} & 1u)"
    is_narrow = dtype.kind in "iu" and dtype.itemsize < 4
    return f"bitfieldExtract({code}, 0, {8 * dtype.itemsize})" if is_narrow else code
