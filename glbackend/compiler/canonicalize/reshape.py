"""Turns `x.reshape(x.shape[0], x.shape[1], 12, 32)` into a Reshape to the constant (0, 0, 12, 32).

That is most of a transformer's shape arithmetic, which every new sequence length would evaluate again.
"""

import numpy as np

from glbackend.compiler.predicates import get_host_array
from glbackend.compiler.rule_registry import Stage, register_rule
from glbackend.ir.builder import Builder
from glbackend.ir.graph import Node, Value
from glbackend.ir.pattern import AnyOf, Constant, Match, Op, find_matches
from glbackend.ir.rewriter import RewriteRule


def _reads_whole_shape(shape: Node) -> bool:
    return not shape.attributes.get("start") and "end" not in shape.attributes


def _match_size(index_rank: int) -> Op:
    index = Constant("axis", lambda data: data.shape == (1,) * index_rank)
    return Op("Gather", Op("Shape", "x", where=_reads_whole_shape), index)


_SIZE_VECTOR = AnyOf(_match_size(1), Op("Unsqueeze", _match_size(0), ...))  # [x.shape[axis]]


@register_rule(Stage.BEFORE_DECOMPOSITION)
class MakeReshapeConstant(RewriteRule):
    pattern = Op("Reshape", "x", Op("Concat", ..., name="shape", shared=True))

    def check(self, match: Match) -> str | None:
        if match.root.attributes.get("allowzero"):
            return "with allowzero, a 0 does not copy a size"
        if _resolve_sizes(match) is None:
            return "a size is neither a constant nor the input's size along the same axis"
        return None

    def rewrite(self, builder: Builder, match: Match) -> Value:
        shape = builder.add_constant(np.array(_resolve_sizes(match), np.int64))
        return builder.clone_node(match.root, [match["x"], shape]).output


def _resolve_sizes(match: Match) -> list[int] | None:
    sizes: list[int] = []
    for value in match.nodes["shape"].inputs:
        if (array := get_host_array(value)) is not None and array.ndim == 1:
            sizes += array.tolist()
        elif value and _is_size_vector(value, match["x"], len(sizes)):
            sizes.append(0)
        else:
            return None
    return sizes


def _is_size_vector(value: Value, x: Value, axis: int) -> bool:
    """Whether `value` is `[x.shape[axis]]`."""
    for match in find_matches(_SIZE_VECTOR, value.producer) if value.producer else ():
        if match["x"] is x and (index := get_host_array(match["axis"])) is not None:
            return bool(index.item() == axis)
    return False
