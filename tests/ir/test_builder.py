"""Adding nodes to a graph."""

from glbackend.ir.builder import Builder
from tests.ir.graphs import make_builder
from tests.support.graphs import get_operators


def test_nodes_are_inserted_before_the_given_node_and_take_its_name():
    builder, x = make_builder()
    last = builder.add_node("Last", [x])
    last.name = "layer"
    inserted = []
    builder = Builder(builder.graph, inserted.append, before=last)
    builder.emit("Second", builder.emit("First", x))
    assert get_operators(builder.graph) == ["First", "Second", "Last"]
    assert inserted == builder.new_nodes == builder.graph.nodes[:2]
    assert [node.name for node in inserted] == ["layer", "layer"]


def test_input_groups_follow_the_positional_inputs():
    builder, x, a, b = make_builder(3)
    node = builder.add_node("Op", [x, None, x, None], groups={"first": [a, b], "empty": [], "last": [b]})
    assert node.positional_inputs == (x, None, x)
    assert (node.get_input(2), node.get_input(3)) == (x, None)
    assert [node.get_group(name) for name in ("first", "empty", "last", "absent")] == [(a, b), (), (b,), ()]


def test_clone_keeps_the_name_the_input_groups_and_other_attributes():
    builder, x, a, b = make_builder(3)
    node = builder.add_node("Op", [x], {"axis": 0, "mode": "edge"}, groups={"first": [a], "last": [b]}, output_count=2)
    node.name = "layer"
    clone = builder.clone_node(node, [b, b], axis=1)
    assert (clone.name, clone.inputs, len(clone.outputs)) == ("layer", (b, b, a, b), 2)
    assert clone.attributes == {**node.attributes, "axis": 1}
