"""Folds a Pad with zeros into the convolution that consumes it. Models from TensorFlow have this pattern."""

import numpy as np

from glbackend.compiler.predicates import get_host_array
from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.core.arguments import to_int_list
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ir.pattern import Constant, Match, Op
from glbackend.ir.rewriter import RewriteRule


@register_rule(Stage.BEFORE_ELEMENTWISE_FUSION)
class FoldPadIntoConv(RewriteRule):
    pattern = Op(
        "Conv",
        Op("Pad", "x", Constant(optional=True), Constant(optional=True), name="pad", shared=True),
        ...,
    )

    def check(self, match: Match) -> str | None:
        if match.root.attributes.get("auto_pad", "") not in ("", "NOTSET", "VALID"):
            return "the convolution's padding depends on its input's size"
        if not _pads_with_zeros(match.nodes["pad"]):
            return "the Pad does not fill with zeros"
        if not (added := _get_spatial_pads(match.nodes["pad"])):
            return "the Pad crops, or pads the batch or channel axis"
        conv_pads = _get_conv_pads(match.root, len(added))
        return None if len(conv_pads) == len(added) and min(conv_pads) >= 0 else "the convolution's pads are invalid"

    def rewrite(self, builder: Builder, match: Match) -> Value:
        conv, added = match.root, _get_spatial_pads(match.nodes["pad"])
        pads = tuple(a + b for a, b in zip(_get_conv_pads(conv, len(added)), added, strict=True))
        return builder.clone_node(conv, [match["x"], *conv.inputs[1:]], auto_pad="NOTSET", pads=pads).output


def _pads_with_zeros(pad: Node) -> bool:
    fill = get_host_array(pad.get_input(2)) if pad.get_input(2) else np.array(pad.attributes.get("value") or 0)
    is_zero = fill is not None and fill.size == 1 and not fill.any()
    return is_zero and pad.attributes.get("mode", "constant") == "constant"


def _get_spatial_pads(pad: Node) -> list[int]:
    """Return the pads of the spatial axes; none if a pad is negative, or if another axis is padded."""
    given = get_host_array(pad.get_input(1)) if pad.get_input(1) else pad.attributes.get("pads")
    pads = to_int_list(given) if isinstance(given, np.ndarray | tuple | list) else []
    begins, ends = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if len(begins) != len(ends) or min(pads, default=0) < 0 or any(begins[:2] + ends[:2]):
        return []
    return begins[2:] + ends[2:]


def _get_conv_pads(conv: Node, pad_count: int) -> tuple[int, ...]:
    pads = None if conv.attributes.get("auto_pad") == "VALID" else conv.attributes.get("pads")
    return pads or (0,) * pad_count
