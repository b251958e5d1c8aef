import numpy as np

from tests.support.helpers import (
    check_against_onnxruntime,
    make_node,
    make_random_array,
)
from tests.support.image_operators import assert_rejects_shapes, make_random_rois


def test_max_roi_pool_matches_onnxruntime(backend, rng):
    rois = np.hstack([rng.integers(0, 2, (60, 1)), make_random_rois(rng, 60, 48)], dtype=np.float32)
    pool = make_node("MaxRoiPool", "x rois", pooled_shape=[3, 7], spatial_scale=0.5)
    check_against_onnxruntime(
        backend, [pool], {"x": make_random_array(rng, (2, 5, 20, 24)) - 1, "rois": rois}, tolerance=0
    )


def test_max_roi_pool_rejects_rois_without_batch_indices(backend):
    assert_rejects_shapes(
        backend, make_node("MaxRoiPool", "a b", pooled_shape=[2, 2]), [(1, 2, 3, 4), (3, 4)], r"\[3, 4\]"
    )
