"""Finds the chain of view operators that a fused node can absorb in place of each of its inputs."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from glbackend.ir.graph import Node, Value
from glbackend.ops.fused.view_ops import ViewChain, ViewOp


class TracedViews(NamedTuple):
    """The inputs, the attribute `view_chains` and the input group `view_arguments` of a fused node."""

    bases: list[Value]
    chains: tuple[ViewChain, ...]
    arguments: list[Value | None]


class ViewMatch(NamedTuple):
    """A value as a view operator of `source`, with that operator's further inputs."""

    source: Value
    view_op: ViewOp
    arguments: list[Value | None]


def trace_views(values: Iterable[Value], match_view: Callable[[Node, Value], ViewMatch | None]) -> TracedViews:
    """Follow each of `values` back through its producers, for as long as `match_view(producer, value)` succeeds."""
    bases, chains, all_arguments = [], [], []
    for value in values:
        chain: ViewChain = ()
        arguments: list[Value | None] = []
        while not value.is_shape_derived and value.producer and (view := match_view(value.producer, value)):
            value, chain, arguments = view.source, (view.view_op, *chain), view.arguments + arguments
        bases.append(value)
        chains.append(chain)
        all_arguments += arguments
    return TracedViews(bases, tuple(chains), all_arguments)


def match_strided_view(node: Node, output: Value) -> ViewMatch | None:
    """`node` has `OpProperty.STRIDED_VIEW`. Return None unless its inputs after the first are shape-derived."""
    source, *arguments = node.inputs
    if source is None or not all(x is None or x.is_shape_derived for x in arguments):
        return None
    view_op = ViewOp(node.op, tuple(node.attributes.items()), len(arguments), node.outputs.index(output))
    return ViewMatch(source, view_op, arguments)
