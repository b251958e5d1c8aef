"""Fuses layer and RMS normalisation that an exporter decomposed into one node."""

from functools import partial

import numpy as np

from glbackend.compiler.predicates import get_host_array
from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.core.arguments import to_int_list
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ir.pattern import AnyOf, Match, Op, Variable
from glbackend.ir.rewriter import RewriteRule
from glbackend.ops.fused.standardize import STANDARDIZE


def _get_scalar(value: Value) -> float | None:
    array = get_host_array(value)
    return float(array.item()) if array is not None and array.shape in ((), (1,)) else None


def _get_axes(mean: Node) -> tuple[int, ...]:
    """Return the constant axes of a ReduceMean with `keepdims`; none for any other ReduceMean."""
    axes = get_host_array(mean.get_input(1)) if mean.get_input(1) else mean.attributes.get("axes")
    return (
        tuple(to_int_list(axes)) if mean.attributes.get("keepdims", 1) and isinstance(axes, np.ndarray | tuple) else ()
    )


_Shared = partial(Op, shared=True)  # an intermediate value with other consumers is computed for them as well
_SQUARE = AnyOf(_Shared("Mul", "x", "x"), _Shared("Pow", "x", Variable("", lambda x: _get_scalar(x) == 2)))
_MEAN_SQUARE = _Shared("ReduceMean", _SQUARE, ..., name="mean_square", where=_get_axes)
_ROOT = _Shared("Sqrt", _Shared("Add", _MEAN_SQUARE, "epsilon", commutative=True))
_INVERSE_ROOT = AnyOf(_Shared("Reciprocal", _ROOT), _Shared("Div", Variable("", lambda x: _get_scalar(x) == 1), _ROOT))
_X = AnyOf(_Shared("Sub", "uncentered", _Shared("ReduceMean", "uncentered", ..., name="mean"), name="x"), "x")


@register_rule(Stage.BEFORE_DECOMPOSITION)
class FuseNormalization(RewriteRule):
    """x / sqrt(mean(x²) + epsilon), where x may be y − mean(y)."""

    pattern = AnyOf(Op("Div", _X, _ROOT), Op("Mul", _INVERSE_ROOT, _X, commutative=True))

    def check(self, match: Match) -> str | None:
        if _get_scalar(match["epsilon"]) is None:
            return "epsilon is not a constant scalar"
        if "mean" in match.nodes and _get_axes(match.nodes["mean"]) != _get_axes(match.nodes["mean_square"]):
            return "the mean and the variance are over different axes"
        return None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        centered = "mean" in match.nodes
        axes, epsilon = _get_axes(match.nodes["mean_square"]), _get_scalar(match["epsilon"])
        x = match["uncentered" if centered else "x"]
        return builder.emit(STANDARDIZE, x, axes=axes, epsilon=epsilon, centered=centered)


@register_rule(Stage.BEFORE_DECOMPOSITION)
class FuseNormalizationAffine(RewriteRule):
    """A fused normalisation absorbs a scale, and then a bias."""

    pattern = AnyOf(
        Op("Mul", Op(STANDARDIZE, "x", name="norm"), "operand", commutative=True),
        Op("Add", Op(STANDARDIZE, "x", "scale", name="norm"), "operand", commutative=True),
    )

    def check(self, match: Match) -> str | None:
        return None if match["operand"].is_shape_derived else "the operand depends on the model's inputs"

    def rewrite(self, builder: Builder, match: Match) -> Value:
        norm = match.nodes["norm"]
        return builder.add_node(STANDARDIZE, [*norm.inputs, match["operand"]], norm.attributes).output
