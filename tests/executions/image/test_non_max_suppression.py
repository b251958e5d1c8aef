import numpy as np
import pytest

from tests.support.helpers import (
    check_against_onnxruntime,
    make_node,
)
from tests.support.image_operators import assert_rejects_shapes


def make_random_boxes(rng, images, classes, count, centered=False):
    """Integer coordinates, so that scores tie and overlaps meet the threshold exactly."""
    centres, sizes = rng.integers(0, 3 + count**0.5, (images, count, 2)), rng.integers(-1, 7, (images, count, 2))
    boxes = np.concatenate([centres, sizes if centered else centres + sizes], -1)
    return {"boxes": boxes.astype(np.float32), "scores": np.float32(rng.integers(0, 50, (images, classes, count)) / 50)}


@pytest.mark.parametrize(
    ("shape", "centered", "limits"),
    [
        ((2, 3, 700), 0, [2**63 - 1, 0.3, 0.2]),
        ((2, 3, 700), 1, [70, 0.5]),
        ((1, 2, 65), 0, [100, 0.0, 0.5]),
        ((1, 1, 9000), 0, [9000, 0.2, 0.02]),
        ((1, 2, 10), 0, [5, 0.5, 1.5]),
        ((1, 2, 10), 0, []),
        ((1, 2, 0), 0, [5]),
    ],
)
def test_non_max_suppression_matches_onnxruntime(backend, rng, shape, centered, limits):
    dtypes = {"max_count": np.int64, "iou": np.float32, "min_score": np.float32}
    constants = {name: np.array([value], dtypes[name]) for name, value in zip(dtypes, limits, strict=False)}
    suppress = make_node("NonMaxSuppression", " ".join(["boxes scores", *constants]), center_point_box=centered)
    check_against_onnxruntime(backend, [suppress], make_random_boxes(rng, *shape, centered), constants)


def test_non_max_suppression_rejects_mismatched_box_counts(backend):
    assert_rejects_shapes(backend, make_node("NonMaxSuppression", "a b"), [(1, 5, 4), (1, 2, 6)], r"\[1, 2, 6\]")
