import numpy as np
import pytest

from tests.support.helpers import (
    check_against_onnxruntime,
    make_node,
    make_random_array,
)
from tests.support.movement import check_device_and_host

INT64_MAX = 2**63 - 1


@pytest.mark.parametrize(
    ("starts", "ends", "axes", "steps"),
    [
        ([1, 0], [INT64_MAX, -1], [0, -1], [1, 2]),
        ([-1], [-INT64_MAX - 1], [1], [-1]),
        ([INT64_MAX], [-INT64_MAX], [2], [-3]),
        ([-100], [-100], [2], [-1]),
        ([4], [2], [1], [1]),
        ([0], [INT64_MAX], [1], [INT64_MAX]),
        ([0], [INT64_MAX], [1], [1]),
    ],
)
def test_slice_matches_onnxruntime(backend, rng, starts, ends, axes, steps):
    constants = {"starts": starts, "ends": ends, "axes": axes, "steps": steps}
    check_device_and_host(
        backend, [make_node("Slice", "x starts ends axes steps")], {"x": make_random_array(rng, (3, 5, 8))}, constants
    )


def test_slice_accepts_bounds_as_attributes(backend, rng):
    nodes = [make_node("Slice", "x", starts=[1, -3], ends=[100, -1])]
    check_device_and_host(backend, nodes, {"x": make_random_array(rng, (3, 5, 8))}, {}, opset=9)


@pytest.mark.parametrize("channels", [6, 16])
@pytest.mark.parametrize("source", ["Conv", "Softmax"])
def test_slices_fuse_into_an_elementwise_consumer(any_backend, rng, source, channels):
    constants = {"w": make_random_array(rng, (channels, channels, 1)), "zero": np.int64([0]), "one": np.int64([1])}
    constants |= {"end": np.int64([-99]), "last": np.int64([-1]), "half": np.int64([channels // 2])}
    nodes = [
        make_node(source, "x w" if source == "Conv" else "x", "h"),
        make_node("Split", "h", "a b", axis=1, num_outputs=2),
        make_node("Slice", "h zero half one", "c"),
        make_node("Slice", "c last end last last", "reversed"),
        make_node("Slice", "b zero one last", "column"),
        make_node("Sigmoid", "b", "gate"),
        make_node("Mul", "a gate", "gated"),
        make_node("Sum", "gated reversed column", "z"),
        make_node("Softmax", "z"),
    ]
    feeds = {"x": make_random_array(rng, (2, channels, 7))}
    session = check_against_onnxruntime(any_backend, nodes, feeds, constants)
    assert not {"Slice", "Split"} & {x.op for x in session.executor.graph.nodes}
