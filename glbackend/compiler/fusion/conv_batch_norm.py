"""Folds a BatchNormalization with constant statistics into the convolution before it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.core.tensor import read_array
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Value
from glbackend.ir.pattern import Constant, Match, Op
from glbackend.ir.rewriter import RewriteRule

_PARAMETERS = ("scale", "shift", "mean", "variance")


@register_rule(Stage.BEFORE_ELEMENTWISE_FUSION)
class FoldBatchNormIntoConv(RewriteRule):
    pattern = Op(
        "BatchNormalization",
        Op("Conv", "x", Constant("weights"), Constant("bias", optional=True), name="conv"),
        *map(Constant, _PARAMETERS),
    )

    def check(self, match: Match) -> str | None:
        if len(match.root.outputs) > 1 or match.root.attributes.get("training_mode"):
            return "it is in training mode"
        weights = match.get_constant("weights")
        vectors = [match.get_constant(name) for name in (*_PARAMETERS, "bias") if name in match.values]
        if any(vector.shape != weights.shape[:1] for vector in vectors):
            return "a parameter does not have one element for each output channel"
        if weights.dtype == np.float16:
            return "float16 weights could overflow, and would be rounded twice"
        array, axes = read_array(weights), tuple(range(1, weights.ndim))
        with np.errstate(all="ignore"):
            factors, bias = _compute_factors_and_bias(match)
            extremes = [array.min(axes, initial=0) * factors, array.max(axes, initial=0) * factors]
        is_finite = all(np.isfinite(vector).all() for vector in (*extremes, bias))
        return None if is_finite else "the folded weights or bias would not be finite"

    def rewrite(self, builder: Builder, match: Match) -> Value:
        weights = read_array(match.get_constant("weights"))
        with np.errstate(all="ignore"):
            factors, bias = _compute_factors_and_bias(match)
            weights = weights * factors.reshape(-1, *[1] * (weights.ndim - 1))
        inputs = [match["x"], builder.add_constant(weights), builder.add_constant(bias)]
        return builder.clone_node(match.nodes["conv"], inputs).output


def _compute_factors_and_bias(match: Match) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each output channel's weight factor and new bias, in the dtype of the weights."""
    scale, shift, mean, variance = (read_array(match.get_constant(name)).astype(np.float64) for name in _PARAMETERS)
    bias = read_array(match.get_constant("bias")) if "bias" in match.values else 0
    factors = scale / np.sqrt(variance + match.root.attributes.get("epsilon", 1e-5))
    dtype = match.get_constant("weights").dtype
    return factors.astype(dtype), ((bias - mean) * factors + shift).astype(dtype)
