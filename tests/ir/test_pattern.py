"""Matching patterns against subgraphs."""

import pytest

from glbackend.ir.pattern import AnyOf, Constant, Op, Variable, find_matches, get_root_operators
from tests.ir.graphs import make_builder


def find_all(pattern, value):
    return list(find_matches(pattern, value.producer))


def test_repeated_variable_matches_only_the_same_value():
    builder, x, other = make_builder(2)
    pattern = Op("Mul", "x", Op("Sigmoid", "x", name="gate"))
    gate = builder.emit("Sigmoid", x)
    (match,) = find_all(pattern, builder.emit("Mul", x, gate))
    assert (match["x"], match["gate"], match.nodes["gate"]) == (x, gate, gate.producer)
    assert not find_all(pattern, builder.emit("Mul", other, gate))


@pytest.mark.parametrize("commutative", [False, True])
def test_swapped_inputs_match_only_a_commutative_pattern(commutative):
    builder, x = make_builder()
    y = builder.emit("Add", builder.add_constant(2), x)
    assert len(find_all(Op("Add", "x", Constant(), commutative=commutative), y)) == commutative


def test_matcher_backtracks_into_an_earlier_input():
    builder, a, b = make_builder(2)
    y = builder.emit("Sub", builder.emit("Add", a, b), b)
    (match,) = find_all(Op("Sub", Op("Add", "x", "other", commutative=True), "x"), y)
    assert (match["x"], match["other"]) == (b, a)


@pytest.mark.parametrize(
    ("inputs", "expected_input_counts"),
    [(["a", "b"], [2]), (["a", Variable("b", optional=True)], [1, 2]), (["a", "b", ...], [2, 3]), ([...], [1, 2, 3])],
)
def test_pattern_accepts_the_input_counts_that_it_declares(inputs, expected_input_counts):
    builder, x = make_builder()
    matched = [count for count in (1, 2, 3) if find_all(Op("Op", *inputs), builder.emit("Op", *[x] * count))]
    assert matched == expected_input_counts


def test_conditions_restrict_nodes_and_constants():
    builder, x = make_builder()
    pattern = Op("Pow", "x", Constant("n", lambda data: data == 2), where=lambda node: "skip" not in node.attributes)
    (match,) = find_all(pattern, builder.emit("Pow", x, builder.add_constant(2)))
    assert match.get_constant("n") == 2
    assert not find_all(pattern, builder.emit("Pow", x, builder.add_constant(3)))
    assert not find_all(pattern, builder.emit("Pow", x, x))
    assert not find_all(pattern, builder.emit("Pow", x, builder.add_constant(2), skip=1))


def test_operator_pattern_matches_only_the_first_output():
    builder, x = make_builder()
    outputs = builder.emit_outputs("Split", 2, x)
    assert [len(find_all(Op("Neg", Op("Split", "x")), builder.emit("Neg", y))) for y in outputs] == [1, 0]


def test_alternatives_are_tried_in_order():
    builder, x = make_builder()
    inner = builder.emit("Abs", x)
    pattern = AnyOf(Op("Neg", Op("Abs", "x")), Op(["Neg", "Exp"], "x"))
    assert [match["x"] for match in find_all(pattern, builder.emit("Neg", inner))] == [x, inner]
    assert get_root_operators(pattern) == {"Neg", "Exp"}
