import numpy as np
import pytest

from tests.support.helpers import (
    check_against_onnxruntime,
    make_node,
    make_random_array,
)


@pytest.mark.parametrize("time_axis", [0, 1])
def test_reverse_sequence_matches_onnxruntime(backend, rng, time_axis):
    nodes = [make_node("ReverseSequence", "x lengths", time_axis=time_axis, batch_axis=1 - time_axis)]
    feeds = {"x": make_random_array(rng, (4, 4, 3 + time_axis)), "lengths": np.array([4, 1, 3, 2])}
    check_against_onnxruntime(backend, nodes, feeds, tolerance=0)
