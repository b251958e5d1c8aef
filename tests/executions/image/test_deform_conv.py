import numpy as np
import pytest

from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    make_model,
    make_node,
    make_random_array,
    run_onnxruntime,
)
from tests.support.image_operators import assert_rejects_shapes, run_operator


@pytest.mark.parametrize("inputs", ["x w offsets", "x w offsets bias mask"])
def test_deform_conv_matches_onnxruntime(backend, rng, inputs):
    shapes = {"x": (2, 6, 7, 8), "w": (4, 3, 3, 2), "offsets": (2, 36, 4, 7), "bias": (4,), "mask": (2, 18, 4, 7)}
    feeds = {name: make_random_array(rng, shapes[name]) for name in inputs.split()}
    conv = make_node("DeformConv", inputs, group=2, offset_group=3, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 1, 1])
    check_against_onnxruntime(backend, [conv], feeds, opset=19)


@pytest.mark.parametrize("sizes", [(9,), (4, 5, 6)])
def test_deform_conv_with_integer_offsets_equals_conv(backend, rng, sizes):
    rank = len(sizes)
    feeds = {"x": make_random_array(rng, (2, 3, *sizes)), "w": make_random_array(rng, (4, 3, *[2] * rank))}
    offsets = np.zeros((2, 2**rank * rank, *(size - 1 for size in sizes)), np.float32)
    offsets[:, ::rank] = -1
    padded_conv = make_node("Conv", "x w", pads=[1] + [0] * (2 * rank - 1))
    (expected,) = run_onnxruntime(make_model([padded_conv], feeds), feeds)
    assert_matches(
        run_operator(backend, make_node("DeformConv", "x w offsets"), {**feeds, "offsets": offsets}),
        [expected[:, :, :-1]],
    )


def test_deform_conv_rejects_offsets_of_the_wrong_shape(backend):
    shapes = [(1, 2, 3, 4), (1, 2, 2, 2), (1, 8, 2, 2)]
    assert_rejects_shapes(backend, make_node("DeformConv", "a b c"), shapes, r"offset .*\[1, 8, 2, 3\]")
