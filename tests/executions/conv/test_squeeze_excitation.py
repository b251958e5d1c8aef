"""The fused squeeze-and-excitation kernels."""

import pytest

from tests.support.conv_graphs import make_squeeze_excitation
from tests.support.helpers import (
    check_against_onnxruntime,
    list_dispatched_shaders,
    make_random_array,
)


@pytest.mark.parametrize(
    ("shape", "hidden_count", "options", "is_fused"),
    [
        ((3, 70, 17, 19), 5, {}, True),
        ((1, 5, 301, 299), 1, {"mean": "ReduceMean"}, True),
        ((2, 600, 9), 255, {"mean": "ReduceMean"}, True),
        ((1, 8, 3, 3), 300, {}, False),
        ((2, 8, 3, 3), 4, {"gate_count": 1}, False),
        ((2, 8, 3, 3), 4, {"mean": "GlobalMaxPool"}, False),
        ((0, 8, 3, 3), 4, {}, False),
    ],
)
def test_squeeze_excitation_is_fused_where_supported(any_backend, rng, shape, hidden_count, options, is_fused):
    nodes, constants = make_squeeze_excitation(rng, shape[1], hidden_count, len(shape), **options)
    feeds = {"x": make_random_array(rng, shape) + make_random_array(rng, (*shape[:2], *[1] * (len(shape) - 2)))}
    session = check_against_onnxruntime(any_backend, nodes, feeds, constants)
    assert ("conv/excite.comp" in list_dispatched_shaders(session, feeds)) == (
        is_fused and not any_backend.device.software
    )
