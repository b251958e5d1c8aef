"""Folding Pad into Conv."""

import numpy as np
import pytest

from glbackend.compiler.rule_registry import Stage
from tests.support.graphs import check_nodes, compile_nodes, find_node, get_operators, make_random_arrays, make_scalars


@pytest.mark.parametrize("fed", [True, False])
@pytest.mark.parametrize(
    ("pads", "value", "height"),
    [([0, 0, 1, 2] * 2, 0, 4), ([0, 0, 1, 2] * 2, 1e-3, 4), ([1, 0, 1, 1] * 2, 0, 4), ([0, 0, 2, 1] * 2, 0, 0)],
)
def test_pad_before_conv(backend, rng, pads, value, height, fed):
    feeds = make_random_arrays(rng, x=(1, 2, height, 4))
    constants = make_random_arrays(rng, w=(3, 2, 3, 3), bias=(3,)) | {"pads": pads}
    (feeds if fed else constants)["value"] = np.array(value, np.float32)
    check_nodes(backend, "p = Pad(x, pads, value) y = Conv(p, w, bias)", feeds, constants)


@pytest.mark.parametrize(
    ("pad", "pads", "conv", "expected"),
    [
        ("Pad(x, pads)", [0, 0, 1, 2, 0, 0, 3, 4], "Conv<pads=[1,0,0,1]>", (2, 2, 3, 5)),
        ("Pad(x, pads, one)", [0, 0, 1, 1] * 2, "Conv", None),
        ('Pad<mode="edge">(x, pads)', [0, 0, 1, 1] * 2, "Conv", None),
        ("Pad(x, pads)", [0, 0, -1, 1] * 2, "Conv", None),
        ("Pad(x, pads)", [1, 0, 1, 1] * 2, "Conv", None),
        ("Pad(x, pads)", [0, 0, 1, 1] * 2, 'Conv<auto_pad="SAME_UPPER">', None),
    ],
)
def test_spatial_zero_padding_is_added_to_the_conv_pads(backend, rng, pad, pads, conv, expected):
    feeds = make_random_arrays(rng, x=(1, 2, 6, 6))
    constants = make_random_arrays(rng, w=(3, 2, 3, 3)) | make_scalars(one=1) | {"pads": pads}
    nodes = f"p = {pad} y = {conv}(p, w)"
    graph = compile_nodes(backend, nodes, feeds, constants, last_pass=Stage.BEFORE_ELEMENTWISE_FUSION)
    assert get_operators(graph) == (["Conv"] if expected else ["Pad", "Conv"])
    assert find_node(graph, "Conv").attributes.get("pads") == expected
