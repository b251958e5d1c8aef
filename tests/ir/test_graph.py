"""Use-def edges, node order and the lifetime of constants."""

import gc
import weakref

import numpy as np
import pytest

from glbackend.ir.graph import make_hashable
from glbackend.ir.verifier import verify_graph
from tests.ir.graphs import make_builder
from tests.support.graphs import get_operators


@pytest.fixture
def disabled_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def test_sole_consumer_counts_nodes_and_excludes_graph_outputs():
    builder, x = make_builder()
    square = builder.emit("Mul", x, x)
    y = builder.emit("Neg", square)
    assert (x.sole_consumer, square.sole_consumer, y.sole_consumer) == (square.producer, y.producer, None)
    builder.graph.outputs = [square, y]
    assert (square.sole_consumer, y.sole_consumer) == (None, None)


def test_replace_uses_updates_inputs_conditions_and_outputs():
    builder, old, new = make_builder(2)
    node = builder.add_node("Clip", [old, None, old])
    node.set_inputs(node.inputs, [(old, False)])
    builder.graph.outputs = [old]
    old.replace_uses(new)
    assert (node.inputs, node.conditions, builder.graph.outputs) == ((new, None, new), ((new, False),), [new])
    assert not old.consumers
    verify_graph(builder.graph)


def test_set_input_keeps_the_edge_of_a_repeated_input():
    builder, x, other = make_builder(2)
    node = builder.add_node("Mul", [x, x])
    node.set_input(0, other)
    assert list(x.consumers) == list(other.consumers) == [node]


def test_replace_node_removes_only_the_producers_that_become_dead():
    builder, x = make_builder()
    first, second = builder.emit_outputs("Split", 2, x)
    y = builder.emit("Neg", builder.emit("Abs", first))
    builder.graph.outputs = [y, second]
    builder.graph.replace_node(y.producer, [x])
    assert get_operators(builder.graph) == ["Split"]
    assert builder.graph.outputs == [x, second]
    verify_graph(builder.graph)


def test_insert_node_moves_a_node_that_is_in_the_graph():
    builder, x = make_builder()
    graph, nodes = builder.graph, [builder.add_node(op, [x]) for op in "ABC"]
    graph.insert_node(nodes[0], before=graph.first_node)
    assert get_operators(graph) == ["A", "B", "C"]
    graph.insert_node(nodes[2], before=graph.first_node)
    graph.insert_node(nodes[0])
    assert get_operators(graph) == ["C", "B", "A"]


def test_iteration_skips_removed_and_new_nodes():
    builder, x = make_builder()
    nodes = [builder.add_node(op, [x]) for op in "ABC"]
    visited = []
    for node in builder.graph:
        visited.append(node.op)
        builder.graph.remove_node(nodes[1])
        builder.emit("New", x)
    assert visited == ["A", "C"]


@pytest.mark.parametrize("location", ["input", "attribute"])
@pytest.mark.parametrize("deletes_graph", [False, True])
def test_array_is_freed_without_the_cycle_collector(disabled_cycle_collector, location, deletes_graph):
    builder, x = make_builder()
    graph, array = builder.graph, np.ones(3)
    reference = weakref.ref(array)
    inputs, attributes = ([x, builder.add_constant(array)], {}) if location == "input" else ([x], {"value": array})
    graph.outputs = [builder.emit("Add", *inputs, **attributes)]
    del builder, array, inputs, attributes
    assert reference() is not None
    if deletes_graph:
        del graph
    else:
        graph.replace_node(graph.first_node, [x])
    assert reference() is None


def test_signature_ignores_inputs_and_attribute_order():
    builder, x, other = make_builder(2)
    signature = builder.add_node("Op", [x], {"a": [1, 2], "b": np.ones(2)}).make_signature()
    assert signature == builder.add_node("Op", [other], {"b": np.ones(2), "a": (1, 2)}).make_signature()
    assert signature != builder.add_node("Op", [x], {"a": [1, 2], "b": np.ones((1, 2))}).make_signature()


def test_hashable_form_distinguishes_signed_zeros_and_equates_nans():
    assert make_hashable(0.0) != make_hashable(-0.0)
    assert make_hashable(float("nan")) == make_hashable(float("nan"))
