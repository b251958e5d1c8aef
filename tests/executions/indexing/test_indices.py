import numpy as np
import pytest

from glbackend import GLBackendError, InferenceSession
from tests.support.helpers import (
    make_model,
    make_node,
)
from tests.support.movement import run_op


@pytest.mark.parametrize(
    ("op", "arrays", "message"),
    [
        ("Gather", [np.zeros((0, 2)), [0]], "axis of size 0"),
        ("Gather", [np.zeros(2), [0.5]], "signed integers"),
        ("GatherElements", [np.zeros((2, 2)), np.zeros((2, 3), int)], "do not fit"),
        ("GatherND", [np.zeros((2, 2)), [[0, 0, 0]]], "do not fit"),
        ("ScatterND", [np.zeros((2, 2)), [[0]], np.zeros((1, 3))], "updates must be"),
        ("ReverseSequence", [np.zeros((2, 2)), [1]], "do not fit"),
    ],
)
def test_invalid_index_shapes_and_dtypes_are_rejected(backend, op, arrays, message):
    with pytest.raises(GLBackendError, match=message):
        run_op(backend, op, *arrays)


@pytest.mark.parametrize(
    ("op", "arrays", "message"),
    [
        ("Gather", [np.zeros((5, 4)), [1, 5]], "Gather: index 5 is out of range: it must be from -5 to 4"),
        ("Gather", [np.zeros((5, 3)), [2**32 + 1]], "Gather: index beyond 2147483520"),
        ("Gather", [np.zeros((5, 3)), [-(2**63)]], "Gather: index beyond -2147483520"),
        ("GatherElements", [np.zeros((5, 1)), np.int32([[-6]])], "GatherElements: index -6"),
        ("GatherND", [np.zeros((5, 2)), [[4, 2]]], "GatherND: index 2 .* from -2 to 1"),
        ("ScatterND", [np.zeros(5), [[10**9]], [1.0]], "ScatterND: index 1000000000"),
        ("ReverseSequence", [np.zeros((3, 1)), [4]], "ReverseSequence: index 4 .* from 0 to 3"),
        ("TensorScatter", [np.zeros((1, 3, 1)), np.zeros((1, 2, 1)), [2]], "TensorScatter: index 2 .* from 0 to 1"),
    ],
)
def test_out_of_range_device_index_is_reported(backend, op, arrays, message):
    with pytest.raises(GLBackendError, match=message):
        run_op(backend, op, *arrays, opset=24)
    assert run_op(backend, "Gather", np.arange(5.0), [-5, 4]).tolist() == [0, 4]


@pytest.mark.parametrize(("op", "indices"), [("Gather", -6), ("GatherND", [[0, 0], [1, 2]])])
def test_constant_index_is_checked_before_any_dispatch(backend, op, indices):
    feeds = {"x": np.zeros((5, 2), np.float32)}
    session = InferenceSession(make_model([make_node(op, "x indices")], feeds, {"indices": indices}), backend=backend)
    with backend.profile() as timings, pytest.raises(GLBackendError, match=f"{op} node: index .* out of range"):
        session.run(None, feeds)
    assert not [dispatch for dispatch, _ in timings if "gather" in dispatch.kernel.program.name]
