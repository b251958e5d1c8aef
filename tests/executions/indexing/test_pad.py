import numpy as np
import pytest

from glbackend import GLBackendError, GLPad, InvalidArgumentError
from tests.support.helpers import (
    check_against_onnxruntime,
    make_node,
    make_random_array,
)
from tests.support.movement import apply_op, assert_stored_bits, make_both_layouts, run_execution


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
@pytest.mark.parametrize(
    "pads",
    [[0, 0, 1, 2, 0, 0, 3, 1], [0, 0, -1, 4, 0, 0, 2, -4], [1, 2, 0, 0, 0, 1, 0, 0], [0, 0, 11, 0, 0, 0, -4, 0],
     [0, -1, 0, -2, 0, 0, 0, -1], [0] * 8],
)  # fmt: skip
def test_pad_matches_numpy(backend, rng, mode, pads):
    array = make_random_array(rng, (2, 3, 5, 8))
    pairs = list(zip(pads[:4], pads[4:], strict=True))
    cropped = array[tuple(slice(max(0, -before), min(0, after) or None) for before, after in pairs)]
    options = {"constant_values": 1.5} if mode == "constant" else {}
    expected = np.pad(cropped, np.maximum(pairs, 0), mode, **options)
    for x in make_both_layouts(backend, array):
        assert_stored_bits(apply_op(backend, "Pad", x, pads, mode=mode, value=1.5), expected)


def test_pad_slice_and_split_preserve_channels_last(backend, rng):
    array = make_random_array(rng, (2, 6, 4, 4))
    _, x = make_both_layouts(backend, array)
    for y, expected in [
        (apply_op(backend, "Pad", x, [1, 2], axes=[3]), np.pad(array, [(0, 0)] * 3 + [(1, 2)])),
        (apply_op(backend, "Slice", x, [1, 3], [4, 0], [1, 2], [1, -2]), array[:, 1:4, 3:0:-2]),
        (apply_op(backend, "Split", x, output_count=2, axis=1), array[:, :3]),
    ]:
        assert y.spec == y.spec.to_channels_last()
        assert_stored_bits(y, expected)


@pytest.mark.parametrize("shape", [(3, 4), (3, 0)])
def test_pad_reads_its_value_from_a_tensor(backend, rng, shape):
    feeds = {"x": make_random_array(rng, shape, "int64"), "value": np.array(-(2**40))}
    check_against_onnxruntime(backend, [make_node("Pad", "x pads value axes")], feeds, {"pads": [2, 1], "axes": [-1]})


@pytest.mark.parametrize(
    ("pads", "mode", "message"),
    [([1], "edge", "two for each"), ([-3, -3], "edge", "crop more"), ([-4, 1], "wrap", "cannot pad")],
)
def test_pad_rejects_invalid_pads(backend, pads, mode, message):
    with pytest.raises(GLBackendError, match=message):
        apply_op(backend, "Pad", backend.empty(4), pads, mode=mode)


def test_center_crop_pad_matches_onnxruntime(backend, rng):
    nodes = [make_node("CenterCropPad", "x shape", axes=[0, -1])]
    check_against_onnxruntime(backend, nodes, {"x": make_random_array(rng, (8, 2, 4))}, {"shape": [5, 7]}, tolerance=0)


@pytest.mark.parametrize("mode", ["constant", "reflect"])
@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_pad_execution_converts_between_layouts(backend, rng, mode, storage):
    array, pads = make_random_array(rng, (2, 3, 5)), [(0, 0), (0, 0), (2, 1)]
    expected = np.pad(array, pads, mode)
    for x in (*make_both_layouts(backend, array), backend.tensor(array, "image")):
        y = backend.empty(expected.shape, storage=storage)
        assert_stored_bits(run_execution(GLPad(backend, pads, mode), [x], y), expected)


def test_pad_execution_crops_and_fills(backend):
    x, pad = backend.tensor(np.int32([1, 2, 3])), GLPad(backend, [(-1, 2)], value=7)
    assert run_execution(pad, [x]).numpy().tolist() == [2, 3, 7, 7]
    assert run_execution(pad, [x, backend.tensor(np.int32([9]))]).numpy().tolist() == [2, 3, 9, 9]
    assert run_execution(GLPad(backend, [(-1, -1)]), [x]).numpy().tolist() == [2]
    assert run_execution(GLPad(backend, []), [backend.tensor(np.int32(5))]).numpy() == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pads": [1, 2]}, "pairs of integers"),
        ({"pads": [(0.5, 1)]}, "pairs of integers"),
        ({"pads": [(1, 1)] * 2}, "one pair for each axis"),
        ({"pads": [(1, 1)], "mode": "mirror"}, "mode must be one of"),
        ({"pads": [(1, 1)], "value": "0"}, "value must be a real number"),
    ],
)
def test_pad_execution_rejects_invalid_arguments(backend, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        GLPad(backend, **options).outputs_for([backend.empty(4)])
