"""`InferenceSession.warm_up`."""

import numpy as np
import pytest

from glbackend import GLBackend, InferenceSession, InvalidArgumentError
from tests.support.helpers import parse_model

MODEL = """g (float[batch, length] x, float[batch, length] mask, float[1] scale) => (float[batch, length] y) {
    masked = Mul(x, mask) scaled = Mul(masked, scale) y = Softmax(scaled) }"""


@pytest.fixture
def session(backend):
    return InferenceSession(parse_model(MODEL), backend=backend)


def list_warm_up_feeds(session, monkeypatch, shapes):
    feeds = []
    monkeypatch.setattr(session, "run", lambda _, feed: feeds.append(feed))
    session.warm_up(shapes)
    return feeds


def test_sizes_in_the_range_need_no_program_and_no_memory(rng):
    with GLBackend() as backend:
        session, shape = InferenceSession(parse_model(MODEL), backend=backend), (range(1, 5), range(1, 200))
        session.warm_up({"x": shape, "mask": shape})
        used = len(backend.programs), session.executor.arena.nbytes
        for sizes in rng.integers(1, (5, 200), (40, 2)):
            x = np.ones(sizes, np.float32)
            (y,) = session.run(None, {"x": x, "mask": x, "scale": np.ones(1, np.float32)})
            np.testing.assert_allclose(y, 1 / sizes[1], rtol=1e-5)
        assert (len(backend.programs), session.executor.arena.nbytes) == used


def test_equal_ranges_vary_together_only_on_the_same_axis(session, monkeypatch):
    shape = range(1, 3), range(1, 3)
    feeds = list_warm_up_feeds(session, monkeypatch, {"x": shape, "mask": shape})
    assert [feed["x"].shape for feed in feeds] == [(2, 2), (2, 1), (1, 2), (1, 1)]
    assert all(feed["mask"].shape == feed["x"].shape and feed["scale"].tolist() == [1] for feed in feeds)


def test_list_of_shapes_and_arrays_is_run_in_order(session, monkeypatch):
    mask = np.zeros((1, 3), np.float32)
    feeds = list_warm_up_feeds(session, monkeypatch, [{"x": (1, 3), "mask": mask}, {"x": [2, 4], "mask": [2, 4]}])
    assert [feed["x"].shape for feed in feeds] == [(1, 3), (2, 4)]
    assert feeds[0]["mask"] is mask


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ((1, 3), "shapes must be a dict"),
        ({"x": 3}, "the shape of 'x' must hold sizes"),
        ({"x": (1, range(0))}, "the shape of 'x' must hold sizes"),
        ({"x": (1, -2)}, "the shape of 'x' must hold sizes"),
        ({"x": (1, 3)}, "input 'mask' is missing"),
        ({"z": (1, 3)}, "no input 'z'"),
    ],
)
def test_invalid_shapes_are_rejected(session, shapes, message):
    with pytest.raises(InvalidArgumentError, match=message):
        session.warm_up(shapes)
