"""Patterns that describe a subgraph as a tree of operators, and the matcher that finds them.

A string is a variable: it matches any value, and the same value wherever it recurs. For example,
`Op("Mul", "x", Op("Sigmoid", "x"), commutative=True)` matches x · sigmoid(x) with the factors in either order.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any

from glbackend.ir.graph import Node, TensorData, Value


@dataclass(slots=True)
class Match:
    """The values and the nodes that a pattern's names are bound to. `match["x"]` is the value named x."""

    root: Node
    values: Mapping[str, Value] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    matched_nodes: tuple[Node, ...] = ()
    exclusive_nodes: tuple[Node, ...] = ()  # those whose outputs nothing outside the match may use

    def __getitem__(self, name: str) -> Value:
        return self.values[name]

    def get_constant(self, name: str) -> TensorData:
        """Return the data of the value that `Constant(name)` matched."""
        data = self.values[name].constant
        assert data is not None
        return data

    def bind_value(self, name: str, value: Value) -> Iterator[Match]:
        """Yield the match with `name` bound to `value`, unless it is bound to another value."""
        if not name or self.values.get(name) is value:
            yield self
        elif name not in self.values:
            yield Match(self.root, {**self.values, name: value}, self.nodes, self.matched_nodes, self.exclusive_nodes)


class Pattern(ABC):
    @abstractmethod
    def match_value(self, value: Value | None, match: Match) -> Iterator[Match]:
        """Yield each extension of `match` under which the pattern matches `value`, which is None if it is omitted."""


type PatternLike = Pattern | str


class Variable(Pattern):
    """Any value for which `where` holds. With `optional`, an omitted input matches too, and binds nothing."""

    def __init__(self, name: str, where: Callable[[Value], bool] | None = None, *, optional: bool = False) -> None:
        self._name, self._where, self._optional = name, where, optional

    def match_value(self, value: Value | None, match: Match) -> Iterator[Match]:
        if value is None:
            yield from [match] if self._optional else []
        elif self._where is None or self._where(value):
            yield from match.bind_value(self._name, value)


class Constant(Variable):
    """A constant for whose data `where` holds."""

    def __init__(
        self, name: str = "", where: Callable[[TensorData], bool] | None = None, *, optional: bool = False
    ) -> None:
        super().__init__(
            name, lambda x: x.constant is not None and (where is None or where(x.constant)), optional=optional
        )


class AnyOf(Pattern):
    """Alternatives, which are tried in order."""

    def __init__(self, *alternatives: PatternLike) -> None:
        self.alternatives = [_as_pattern(alternative) for alternative in alternatives]

    def match_value(self, value: Value | None, match: Match) -> Iterator[Match]:
        for alternative in self.alternatives:
            yield from alternative.match_value(value, match)


class Op(Pattern):
    """The first output of a node whose operator is `op`, or is among `op`.

    Args:
        inputs: Patterns for the node's inputs. A final `...` accepts any further inputs.
        name: Binds the node in `match.nodes`, and its output in `match.values`.
        where: A condition on the node.
        commutative: Whether the first two inputs may be in either order.
        shared: Whether the node's outputs may have consumers outside the match. Such a node stays in the graph.
    """

    def __init__(
        self,
        op: str | Collection[str],
        *inputs: PatternLike | EllipsisType,
        name: str = "",
        where: Callable[[Node], Any] | None = None,
        commutative: bool = False,
        shared: bool = False,
    ) -> None:
        self.ops = frozenset([op] if isinstance(op, str) else op)
        self._name, self._where, self._is_shared = name, where, shared
        self._accepts_more = bool(inputs) and inputs[-1] is ...
        patterns = [_as_pattern(x) for x in inputs if not isinstance(x, EllipsisType)]
        self._orders = [patterns, [patterns[1], patterns[0], *patterns[2:]]] if commutative else [patterns]

    def match_value(self, value: Value | None, match: Match) -> Iterator[Match]:
        if value is None or (node := value.producer) is None or node.op not in self.ops or value is not node.outputs[0]:
            return
        if not self._accepts_more and any(node.inputs[len(self._orders[0]) :]):
            return
        if self._where is not None and not self._where(node):
            return
        for bound in match.bind_value(self._name, value):
            extended = Match(
                bound.root,
                bound.values,
                {**bound.nodes, self._name: node} if self._name else bound.nodes,
                (*bound.matched_nodes, node),
                bound.exclusive_nodes if self._is_shared else (*bound.exclusive_nodes, node),
            )
            for patterns in self._orders:
                yield from _match_inputs(patterns, node.inputs, extended)


def get_root_operators(pattern: Pattern) -> frozenset[str]:
    """Return the operators of the nodes at which a match of `pattern`, an `Op` or alternatives of them, can end."""
    if isinstance(pattern, AnyOf):
        return frozenset().union(*map(get_root_operators, pattern.alternatives))
    assert isinstance(pattern, Op)
    return pattern.ops


def find_matches(pattern: Pattern, root: Node) -> Iterator[Match]:
    """Yield each way in which `pattern` matches the subgraph that ends in `root`."""
    return pattern.match_value(root.outputs[0] if root.outputs else None, Match(root))


def _match_inputs(patterns: Sequence[Pattern], values: Sequence[Value | None], match: Match) -> Iterator[Match]:
    if not patterns:
        yield match
        return
    for extended in patterns[0].match_value(values[0] if values else None, match):
        yield from _match_inputs(patterns[1:], values[1:], extended)


def _as_pattern(pattern: PatternLike) -> Pattern:
    return Variable(pattern) if isinstance(pattern, str) else pattern
