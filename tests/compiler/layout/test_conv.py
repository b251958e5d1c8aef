"""The layouts of convolutions' outputs and weights."""

import pytest

from tests.support.graphs import compile_nodes, get_operators, make_random_arrays


def test_only_convolutions_are_marked_channels_last(backend, rng):
    feeds = make_random_arrays(rng, x=(1, 4, 3, 3), w=(4, 4, 1, 1))
    graph = compile_nodes(backend, "c = Conv(x, w) y = Softmax(c)", feeds, last_pass="choose_conv_layouts")
    assert [node.attributes.get("channels_last") for node in graph] == [True, None]


@pytest.mark.parametrize(("group_count", "packing_count"), [(1, 1), (2, 2)])
def test_constant_weights_are_packed_once_for_each_group_count(backend, rng, group_count, packing_count):
    nodes = f"a = Conv(x, w) b = Conv<group={group_count}>(z, w) c = Conv(x, fed)"
    feeds = make_random_arrays(rng, x=(1, 4, 3, 3), z=(1, 4 * group_count, 3, 3), fed=(4, 4, 1, 1))
    constants = make_random_arrays(rng, w=(4, 4, 1, 1))
    graph = compile_nodes(backend, nodes, feeds, constants, "a b c", last_pass="pack_conv_weights")
    assert get_operators(graph) == ["PackWeights"] * packing_count + ["Conv"] * 3
    assert [y.producer.attributes.get("weight_shape") for y in graph.outputs] == [(4, 4, 1, 1), (4, 4, 1, 1), None]
