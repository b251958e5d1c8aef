"""A backward analysis of the precision that each value's direct and indirect consumers require of its storage.

An operator without one of the properties that are tested here requires full precision, so a new one is safe.
"""

import enum
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from glbackend.core.spec import FLOAT32
from glbackend.core.tensor import read_array
from glbackend.executions.elementwise.expression import Expression
from glbackend.executions.gemm.epilogue import IDENTITY
from glbackend.ir.graph import Graph, Node, TensorData, Value, split_input_groups
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.ops.fused.attention import ATTENTION
from glbackend.ops.fused.view_ops import is_scaled
from glbackend.ops.registry import OP_DEFS, OpProperty


class PrecisionRequirement(enum.IntEnum):
    NONE = 0
    FLOAT32_RANGE = 1  # it may overflow float16, as a transformer's residual stream or a sum of squares does
    FLOAT32_DTYPE = 2  # its consumer needs a float32 tensor, though the values that it is computed from may be rounded
    FULL_PRECISION = 3  # it may be a coordinate, a phase or a count


_FLOAT16_SAFE_FUNCTIONS = {
    "input", "cast", "cast_like", "add", "subtract", "multiply", "neg", "abs", "maximum", "minimum", "where", "less",
    "less_equal", "sigmoid", "tanh", "erf", "silu", "hardswish", "gelu", "gelu_tanh", "softplus", "mish",
}  # fmt: skip
_PRECISION_SENSITIVE_FUNCTIONS = {
    "floor", "ceil", "round", "fmod", "remainder", "floor_divide", "equal", "not_equal", "sin", "cos", "tan",
}  # fmt: skip
_MAX_SAFE_CONSTANT = 1e3  # a larger constant in an expression is a mask or a unit conversion
_MAX_FLOAT16 = 65504
_MIN_PEAK_MAGNITUDE = 2**-10  # below it, many of a tensor's elements would be subnormal
_MAX_COORDINATE_COUNT = 4  # a matrix with a size up to this is a coordinate transform, not a layer's weights


def is_gemm(node: Node) -> bool:
    return OpProperty.GEMM in OP_DEFS[node.op].properties


def get_expression(node: Node) -> tuple[Expression, Sequence[Value | None]]:
    """Return an Elementwise node's expression or a GEMM's epilogue, and its operands. None is the GEMM's product."""
    if node.op == ELEMENTWISE:
        return node.attributes["expression"], node.inputs
    return node.attributes.get("epilogue") or IDENTITY, [None, *node.get_group("epilogue_operands")]


def get_dtype_preserving_indices(node: Node) -> Sequence[int]:
    """Return the indices of the inputs that have the dtype of the outputs, and whose range bounds the outputs."""
    if "epilogue" in node.attributes or (node.op == "MaxPool" and len(node.outputs) > 1):
        return ()
    if node.op == "Concat":
        return range(len(node.inputs))
    if node.op == "Pad":
        return (0, 2) if node.get_input(2) else (0,)
    if node.op == ATTENTION:
        return () if is_scaled(node.attributes["view_chains"][2]) else (2,)
    return (0,) if OpProperty.PRESERVES_RANGE in OP_DEFS[node.op].properties else ()


def find_weights(node: Node) -> dict[int, TensorData]:
    """Return a GEMM's constant float32 factors by input index, other than coordinate transforms."""
    if not is_gemm(node) or _get_expression_requirement(node) == PrecisionRequirement.FULL_PRECISION:
        return {}
    return {
        index: data
        for index, x in enumerate(node.inputs[:2])
        if x is not None
        and (data := x.constant) is not None
        and data.dtype == FLOAT32
        and (node.op != "MatMul" or min(data.shape[-2:], default=0) > _MAX_COORDINATE_COUNT)
    }


def fits_float16(data: TensorData) -> bool:
    """Whether `data` is float32, and its magnitudes suit the exponent range of float16."""
    peak = _compute_peak_magnitude(data)
    return data.dtype == FLOAT32 and (peak == 0 or _MIN_PEAK_MAGNITUDE <= peak <= _MAX_FLOAT16)


def compute_requirements(graph: Graph, nodes: Sequence[Node]) -> dict[Value, PrecisionRequirement]:
    """Propagate the requirements from the outputs of `graph` backwards through `nodes`."""
    requirements = defaultdict[Value, PrecisionRequirement](lambda: PrecisionRequirement.NONE)
    requirements.update(dict.fromkeys(graph.outputs, PrecisionRequirement.FLOAT32_DTYPE))
    for node in reversed(nodes):
        requirement = max(requirements[y] for y in node.outputs if y)
        if node.op == ELEMENTWISE or is_gemm(node):
            requirement = requirements[node.output] = max(requirement, _get_expression_requirement(node))
        for x, input_requirement in zip(node.inputs, _get_input_requirements(node, requirement), strict=True):
            if x is not None:
                requirements[x] = max(requirements[x], input_requirement)
    return requirements


def _get_input_requirements(node: Node, output: PrecisionRequirement) -> list[PrecisionRequirement]:
    """Return the requirement on each input of `node`, given that on its outputs."""
    # An expression converts its operands, so they need the range of float32 but not the dtype.
    converted = PrecisionRequirement.FLOAT32_RANGE if output == PrecisionRequirement.FLOAT32_DTYPE else output
    if node.op == ELEMENTWISE:
        return [converted] * len(node.inputs)
    positional, groups = split_input_groups(range(len(node.inputs)), node.attributes)
    default = PrecisionRequirement.FULL_PRECISION
    by_index = dict.fromkeys(get_dtype_preserving_indices(node), output)
    if is_gemm(node):
        # A layer with weights is as inexact as they are, whatever consumes its output.
        is_exact = output == PrecisionRequirement.FULL_PRECISION and not find_weights(node)
        by_index = dict.fromkeys(positional[:2], output if is_exact else PrecisionRequirement.NONE)
        by_index |= dict.fromkeys(groups.get("epilogue_operands", ()), converted)
    elif node.op == ATTENTION:
        float32_indices = [2, *groups.get("score_operands", ()), *groups.get("row_flags", ())]
        by_index = dict.fromkeys(float32_indices, PrecisionRequirement.FLOAT32_DTYPE) | by_index
        by_index |= dict.fromkeys((0, 1), PrecisionRequirement.NONE)
    elif OpProperty.ACCUMULATES in OP_DEFS[node.op].properties and "epilogue" not in node.attributes:
        default = PrecisionRequirement.FLOAT32_DTYPE
    return [by_index.get(index, default) for index in range(len(node.inputs))]


def _get_expression_requirement(node: Node) -> PrecisionRequirement:
    """Return the requirement that the expression or epilogue of `node` places on its operands and its result."""
    expression, operands = get_expression(node)
    terms, requirement = expression.terms, PrecisionRequirement.NONE
    for term in terms:
        if term.op in _PRECISION_SENSITIVE_FUNCTIONS or (term.op == "cast" and term.value.kind in "iu"):
            return PrecisionRequirement.FULL_PRECISION
        if term.op == "literal":
            is_safe = _compute_peak_magnitude(term.value.array) <= _MAX_SAFE_CONSTANT
        elif term.op == "input" and (operand := operands[term.value]) and operand.constant is not None:
            is_safe = _compute_peak_magnitude(operand.constant) <= _MAX_SAFE_CONSTANT
        elif term.op in ("divide", "true_divide", "power"):  # as in decomposed GELU and hard swish
            right = terms[term.arguments[1]]
            magnitude = abs(right.value.array.item()) if right.op == "literal" else 0
            is_safe = magnitude >= 1 and (term.op != "power" or (magnitude == 3 and term is not terms[-1]))
        else:
            is_safe = term.op in _FLOAT16_SAFE_FUNCTIONS
        requirement = requirement if is_safe else PrecisionRequirement.FLOAT32_RANGE
    return requirement


def _compute_peak_magnitude(data: TensorData) -> float:
    """Return the largest magnitude, or NaN if an element is NaN."""
    array = read_array(data)
    return float(np.maximum(float(array.max(initial=0)), -float(array.min(initial=0))))
