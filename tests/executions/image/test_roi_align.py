import numpy as np
import pytest

from tests.support.helpers import (
    assert_matches,
    check_against_onnxruntime,
    make_node,
    make_random_array,
)
from tests.support.image_operators import make_random_rois, run_operator


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(
    ("opset", "options"),
    [
        (10, {"spatial_scale": 0.5}),
        (16, {}),
        (16, {"sampling_ratio": 2}),
        (16, {"sampling_ratio": 3, "coordinate_transformation_mode": "output_half_pixel"}),
    ],
)
def test_roi_align_matches_onnxruntime(backend, rng, mode, opset, options):
    rois = make_random_rois(rng, 30, 24)
    rois[:2] = [[2, 3, 16, 24], [-300.2, -200.1, 400, 500]]
    feeds = {"x": make_random_array(rng, (2, 5, 20, 24)) - 1, "rois": rois, "images": rng.integers(0, 2, 30)}
    align = make_node("RoiAlign", "x rois images", mode=mode, output_height=3, output_width=7, **options)
    check_against_onnxruntime(backend, [align], feeds, opset=opset)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("float32", 1e-4), ("float64", 1e-12)])
def test_roi_pooling_splits_bins_that_exceed_the_loop_limit(backend, rng, dtype, tolerance):
    x = (make_random_array(rng, (1, 2, 300, 320)) + np.linspace(0, 9, 300)[:, None]).astype(dtype)
    rois = np.array([[0, 0, 0, 320, 300]], dtype)
    mean = run_operator(
        backend, make_node("RoiAlign", "x rois images"), {"x": x, "rois": rois[:, 1:], "images": np.array([0])}
    )
    assert_matches(mean, [x.mean((2, 3), np.float64, keepdims=True).astype(dtype)], tolerance)
    maximum = run_operator(backend, make_node("MaxRoiPool", "x rois", pooled_shape=[1, 1]), {"x": x, "rois": rois})
    assert_matches(maximum, [x.max((2, 3), keepdims=True)], 0)


@pytest.mark.parametrize("count", [0, 2])
def test_roi_align_gives_zero_for_out_of_range_batch_indices(backend, rng, count):
    feeds = {"x": make_random_array(rng, (2, 5, 6, 6)), "rois": make_random_rois(rng, count, 6)}
    (y,) = run_operator(
        backend, make_node("RoiAlign", "x rois images"), {**feeds, "images": np.array([-1, 2**32])[:count]}
    )
    np.testing.assert_array_equal(y, np.zeros((count, 5, 1, 1)))
