"""Recognises any decomposition of GELU by evaluating it. The function itself takes a quarter of the instructions."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.core.spec import FLOAT32, DType
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import Expression, Term, make_inputs
from glbackend.executions.elementwise.types import infer_result_dtype
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ir.pattern import Match, Op
from glbackend.ir.rewriter import RewriteRule
from glbackend.ops.elementwise.elementwise import ELEMENTWISE

# Smooth expressions that agree at all the samples agree everywhere, to the precision of their constants.
_SMOOTH_FUNCTIONS: dict[str, Callable[..., float]] = {
    "add": operator.add, "multiply": operator.mul, "divide": operator.truediv, "true_divide": operator.truediv,
    "power": math.pow, "erf": math.erf, "tanh": math.tanh, "cast_like": lambda x, _: x,
}  # fmt: skip
_SAMPLES = (-30, -4.1, -2.3, -1.2, -0.4, 1e-3, 0.3, 0.9, 1.7, 3.2, 30, 1e9)
_SATURATED_SAMPLES = (-(2.0**30), -32.0, 32.0, 2.0**30)  # an inexact offset or scale causes an error that grows with x
_GELU_VARIANTS: dict[str, Callable[[float], float]] = {
    "gelu": lambda x: x / 2 * (1 + math.erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}


def _has_erf_or_tanh(node: Node) -> bool:
    return any(term.op in ("erf", "tanh") for term in node.attributes["expression"].terms)


@register_rule(Stage.AFTER_ELEMENTWISE_FUSION)
class RecognizeGelu(RewriteRule):
    pattern = Op(ELEMENTWISE, ..., where=_has_erf_or_tanh)

    def check(self, match: Match) -> str | None:
        return None if self._rewrite_expression(match.root) else "no subexpression equals GELU to its dtype's precision"

    def rewrite(self, builder: Builder, match: Match) -> Value:
        return builder.emit(ELEMENTWISE, *match.root.inputs, expression=self._rewrite_expression(match.root))

    @staticmethod
    def _rewrite_expression(node: Node) -> Expression | None:
        return _replace_gelus(node.attributes["expression"], tuple(x.dtype if x else None for x in node.inputs))


@functools.lru_cache(maxsize=256)
def _replace_gelus(expression: Expression, input_dtypes: tuple[DType | None, ...]) -> Expression | None:
    """Return `expression` with a call in place of each decomposed GELU, or None if it has none."""
    terms = list(expression.terms)
    for index, term in enumerate(terms):
        for argument in _iterate_factors(terms, index) if term.op in ("multiply", "divide", "true_divide") else ():
            if variant := _identify_gelu(terms, index, argument, input_dtypes):
                terms[index] = term._replace(op=variant, arguments=(argument,))
                break
    if tuple(terms) == expression.terms:
        return None
    return Expression(tuple(terms)).substitute(make_inputs(len(input_dtypes)))  # removes the unused terms


def _iterate_factors(terms: Sequence[Term], index: int, depth: int = 2) -> Iterator[int]:
    for argument in terms[index].arguments:
        yield argument
        if depth > 1:
            yield from _iterate_factors(terms, argument, depth - 1)


def _identify_gelu(
    terms: Sequence[Term], result: int, argument: int, input_dtypes: Sequence[DType | None]
) -> str | None:
    """Return the variant of GELU that the term at `result` computes from the term at `argument`, if any."""
    reached = {result}
    for index in range(result, -1, -1):
        if index in reached and index != argument:
            reached.update(terms[index].arguments)
    literals = {index: terms[index].value for index in reached - {argument} if terms[index].op == "literal"}
    if not literals or any(literal.rank or literal.dtype.kind not in "fi" for literal in literals.values()):
        return None
    operations = sorted(reached - {argument, *literals})
    casts = {index: terms[index].arguments for index in operations if terms[index].op == "cast_like"}
    if any(terms[index].op not in _SMOOTH_FUNCTIONS for index in operations):
        return None
    if any(dtype_source != argument for _, dtype_source in casts.values()):
        return None
    dtype = _infer_float_dtype(terms, argument, input_dtypes)
    constants = {index: float(literal.array) for index, literal in literals.items()}
    if dtype is not None:
        with np.errstate(over="ignore"):
            constants |= {index: float(dtype.type(constants[x])) for index, (x, _) in casts.items() if x in literals}

    def evaluate(x: float) -> float:
        values = {argument: x} | constants
        for index in operations:
            if index not in constants:
                values[index] = _SMOOTH_FUNCTIONS[terms[index].op](*(values[k] for k in terms[index].arguments))
        return values[result]

    try:
        errors = {
            variant: math.hypot(*((evaluate(x) - gelu(x)) / x for x in _SAMPLES))
            for variant, gelu in _GELU_VARIANTS.items()
        }
        saturates_exactly = all(evaluate(x) == max(x, 0) for x in _SATURATED_SAMPLES)
    except (ArithmeticError, ValueError):
        return None
    closest = min(errors, key=errors.__getitem__)
    return closest if saturates_exactly and errors[closest] <= _get_tolerance(terms, operations, dtype) else None


def _infer_float_dtype(terms: Sequence[Term], index: int, input_dtypes: Sequence[DType | None]) -> DType | None:
    """Return the dtype of the term at `index` if it is known and floating-point."""
    subexpression = Expression(tuple(terms[: index + 1])).substitute(make_inputs(len(input_dtypes)))
    used = {term.value for term in subexpression.terms if term.op == "input"}
    try:
        dtype = infer_result_dtype(subexpression, [x if k in used else FLOAT32 for k, x in enumerate(input_dtypes)])
    except InvalidArgumentError:  # it is reported when the node is lowered
        return None
    return dtype if dtype is not None and dtype.kind == "f" else None


def _get_tolerance(terms: Sequence[Term], operations: Sequence[int], argument_dtype: DType | None) -> float:
    """Return the machine epsilon of the dtype in which the terms at `operations` compute, or of float64 if neither the
    argument nor a literal shows that dtype. An exponent or the input of CastLike may have any dtype."""
    promoting = [terms[index] for index in operations if terms[index].op not in ("power", "cast_like")]
    literals = [terms[k].value for term in promoting for k in term.arguments if terms[k].op == "literal"]
    dtypes = [literal.dtype for literal in literals if literal.dtype.kind == "f"]
    dtypes += [] if argument_dtype is None else [argument_dtype]
    return min((float(np.finfo(dtype).eps) for dtype in dtypes), default=math.ulp(1.0))
