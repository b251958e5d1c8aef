"""Applying rewrite rules."""

import logging

import pytest

from glbackend.ir.pattern import Op
from glbackend.ir.rewriter import RewriteRule, apply_rules
from glbackend.ir.verifier import verify_graph
from tests.ir.graphs import ignore_node, make_builder
from tests.support.graphs import get_operators


class MergeTwoNodes(RewriteRule):
    def __init__(self, result_op="Neg", reason=None, shared=False):
        self.pattern = Op("Neg", Op("Neg", "x", shared=shared))
        self._result_op, self._reason = result_op, reason

    def check(self, match):
        return self._reason

    def rewrite(self, builder, match):
        builder.emit("Unused", match["x"])
        return builder.emit(self._result_op, match["x"])


def make_chain(node_count, output_indices=(-1,)):
    builder, *values = make_builder()
    for _ in range(node_count):
        values.append(builder.emit("Neg", values[-1]))
    builder.graph.outputs = [values[index] for index in output_indices]
    return builder.graph


def test_later_matches_see_the_results_of_earlier_rewrites():
    graph = make_chain(4)
    assert apply_rules(graph, [MergeTwoNodes()], ignore_node) == 3
    assert get_operators(graph) == ["Neg"]
    verify_graph(graph)


def test_first_accepting_rule_is_applied_and_each_reason_is_logged(caplog):
    graph, rules = make_chain(2), [MergeTwoNodes("A", reason="a reason"), MergeTwoNodes("B"), MergeTwoNodes("C")]
    with caplog.at_level(logging.DEBUG, "glbackend.rewrite"):
        apply_rules(graph, rules, ignore_node)
    assert get_operators(graph) == ["B"]
    assert caplog.messages == ["MergeTwoNodes declined Neg node: a reason"]


@pytest.mark.parametrize(("shared", "expected"), [(False, ["Neg", "Neg"]), (True, ["Neg", "Merged"])])
def test_intermediate_with_another_consumer_blocks_the_match_unless_shared(shared, expected):
    graph = make_chain(2, output_indices=(1, 2))
    apply_rules(graph, [MergeTwoNodes("Merged", shared=shared)], ignore_node)
    assert get_operators(graph) == expected
    verify_graph(graph)
