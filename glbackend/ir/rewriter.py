"""Declarative rewrite rules, and the driver that applies them."""

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from glbackend.ir.builder import Builder
from glbackend.ir.graph import Graph, Node, Value
from glbackend.ir.pattern import Match, Pattern, find_matches, get_root_operators

_log = logging.getLogger("glbackend.rewrite")


class RewriteRule(ABC):
    """Replaces the root of each match of `pattern` by the result of `rewrite`, unless `check` declines it.

    The driver refuses a match whose intermediate values have other consumers, so a rule need not test for that.
    """

    pattern: Pattern

    def check(self, match: Match) -> str | None:
        """Return the reason why the match must stay as it is, or None."""
        return None

    @abstractmethod
    def rewrite(self, builder: Builder, match: Match) -> Value | Sequence[Value]:
        """Emit the replacement, and return the values that replace the root's outputs."""


def apply_rules(graph: Graph, rules: Iterable[RewriteRule], on_insert: Callable[[Node], None]) -> int:
    """Visit the nodes once, in order, and apply to each the first rule that accepts it. Return the rewrite count.

    `on_insert` goes to the `Builder`. The reason for each declined match is logged at the DEBUG level.
    """
    rules_by_op = defaultdict[str, list[RewriteRule]](list)
    for rule in rules:
        for op in get_root_operators(rule.pattern):
            rules_by_op[op].append(rule)
    rewrite_count = 0
    for node in graph if rules_by_op else ():
        for rule in rules_by_op.get(node.op, ()):
            if _apply_rule(graph, rule, node, on_insert):
                rewrite_count += 1
                break
    return rewrite_count


def _apply_rule(graph: Graph, rule: RewriteRule, root: Node, on_insert: Callable[[Node], None]) -> bool:
    """Return whether `rule` rewrote `root`. The constants that it replaced are freed on return."""
    if (match := _find_accepted_match(rule, root)) is None:
        return False
    result = rule.rewrite(builder := Builder(graph, on_insert, root), match)
    graph.replace_node(root, [result] if isinstance(result, Value) else result)
    for new_node in builder.new_nodes:
        graph.remove_if_dead(new_node)
    return True


def _find_accepted_match(rule: RewriteRule, root: Node) -> Match | None:
    for match in find_matches(rule.pattern, root):
        if (reason := _check_intermediates(match) or rule.check(match)) is None:
            return match
        _log.debug("%s declined %s: %s", type(rule).__name__, root, reason)
    return None


def _check_intermediates(match: Match) -> str | None:
    for node in match.exclusive_nodes:
        for value in filter(None, node.outputs) if node is not match.root else ():
            if any(consumer not in match.matched_nodes for consumer in value.consumers):
                return f"an output of its {node} has a consumer outside the match"
    return None
