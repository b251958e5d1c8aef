"""Running one image operator at a recent opset."""

import numpy as np
import pytest

from glbackend import GLBackendError, InferenceSession
from tests.support.helpers import make_model


def run_operator(backend, operator, feeds, constants=None):
    return InferenceSession(make_model([operator], feeds, constants, opset=22), backend=backend).run(None, feeds)


def assert_rejects_shapes(backend, operator, shapes, message):
    """Run `operator` on inputs named a, b and c with `shapes`, and expect an error that matches `message`."""
    feeds = {name: np.zeros(shape, np.float32) for name, shape in zip("abc", shapes, strict=False)}
    with pytest.raises(GLBackendError, match=message):
        run_operator(backend, operator, feeds)


def make_random_rois(rng, count, extent):
    corners = np.sort(rng.uniform(-0.2 * extent, 1.2 * extent, (count, 2, 2)), 1).reshape(count, 4)
    corners[: count // 2] = np.round(corners[: count // 2])
    return corners.astype(np.float32)
