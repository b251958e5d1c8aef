import numpy as np
import pytest

from glbackend import GLScatter, InvalidArgumentError
from tests.support.helpers import (
    assert_same_bits,
    check_against_onnxruntime,
    make_node,
    make_random_array,
)
from tests.support.movement import make_random_indices, run_execution, run_op

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize(("shape", "axis"), [((2, 7, 4), 1), ((3, 2, 9), -1), ((6, 5, 1), 0), ((3, 0, 4), 1)])
def test_gather_and_scatter_elements_match_onnxruntime(backend, rng, shape, axis):
    x, updates = make_random_array(rng, (3, 5, 4)), make_random_array(rng, shape)
    feeds = {"x": x, "indices": make_random_indices(rng, shape, x.shape[axis], np.int32)}
    check_against_onnxruntime(backend, [make_node("GatherElements", "x indices", axis=axis)], feeds, tolerance=0)
    for op, opset in [("Scatter", 9), ("ScatterElements", 21)]:
        nodes = [make_node(op, "x indices updates", axis=axis)]
        check_against_onnxruntime(backend, nodes, {**feeds, "updates": updates}, opset=opset, tolerance=0)


@pytest.mark.parametrize("length", [0, 1, 2, 3])
def test_scatter_keeps_the_last_duplicate_update(backend, rng, length):
    x = make_random_array(rng, (3, 5, 4), "int16")
    indices = make_random_indices(rng, (700, length), x.shape[:length]) if length else np.zeros((700, 0), np.int64)
    updates, expected = make_random_array(rng, (700, *x.shape[length:]), "int16"), x.copy()
    for index, update in zip(indices, updates, strict=True):
        expected[tuple(index)] = update
    assert_same_bits(run_op(backend, "ScatterND", x, indices, updates), expected)


@pytest.mark.parametrize(
    ("reduction", "dtype"),
    [("add", "float32"), ("add", "int8"), ("add", "bool"), ("mul", "int64"), ("max", "float16"), ("min", "uint32")],
)
def test_scatter_reductions_follow_the_update_order(backend, rng, reduction, dtype):
    x, updates = make_random_array(rng, (40, 3), dtype), make_random_array(rng, (200, 3), dtype)
    if reduction == "max":
        updates[5, 1] = np.nan
    indices, expected = make_random_indices(rng, (200, 1), 40), x.copy()
    with np.errstate(invalid="ignore"):
        UFUNCS[reduction].at(expected, indices[:, 0], updates)
    np.testing.assert_array_equal(run_op(backend, "ScatterND", x, indices, updates, reduction=reduction), expected)


def test_scatter_sum_of_many_duplicates_is_deterministic(backend, rng):
    indices = (rng.random(70_000) ** 40 * 5).astype(np.int64)
    x, updates = np.zeros(6, np.float32), rng.random(indices.size, np.float32)
    first, second = (run_op(backend, "ScatterElements", x, indices, updates, reduction="add") for _ in range(2))
    np.testing.assert_allclose(first, np.bincount(indices, updates, 6), rtol=2e-6)
    assert_same_bits(first, second)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint64", "float32"])
def test_scatter_mean_does_not_overflow(backend, rng, dtype):
    values = rng.uniform(1e38, 3e38, 607).astype(dtype) if dtype == "float32" else make_random_array(rng, 607, dtype)
    x, updates, indices = values[:7], values[7:], rng.integers(0, 6, 600)
    groups = [[x[row].item(), *updates[indices == row].tolist()] for row in range(7)]
    y = run_op(backend, "ScatterElements", x, indices, updates, reduction="mean", opset=21)
    if dtype == "float32":
        np.testing.assert_allclose(y, [sum(group) / len(group) for group in groups], rtol=1e-6)
    else:
        assert y.tolist() == [sum(group) // len(group) for group in groups]


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_scatter_execution_matches_numpy_and_preserves_its_input(backend, rng, storage):
    array, updates = make_random_array(rng, (3, 5), "int32"), make_random_array(rng, (3, 2), "int32")
    indices = np.array([[0, -1], [2, 1], [-2, 0]])
    replaced, summed = array.copy(), array.copy()
    np.put_along_axis(replaced, indices, updates, 1)
    np.add.at(summed, tuple(indices.T), updates[:, 0])
    x, index_tensor = backend.tensor(array, storage), backend.tensor(indices)
    y = run_execution(GLScatter(backend, axis=1), [x, index_tensor, backend.tensor(updates)])
    assert_same_bits(y.numpy(), replaced)
    run_execution(GLScatter(backend, mode="nd", reduction="add"), [x, index_tensor, backend.tensor(updates[:, 0])], y)
    assert_same_bits(y.numpy(), summed)
    assert_same_bits(x.numpy(), array)


def test_scatter_execution_without_updates_returns_or_copies_its_input(backend, rng):
    array = make_random_array(rng, (3,))
    inputs = [backend.tensor(array), backend.empty(0, np.int64), backend.empty(0)]
    assert run_execution(GLScatter(backend), inputs) is inputs[0]
    assert_same_bits(run_execution(GLScatter(backend), inputs, backend.empty(3)).numpy(), array)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "take"}, "mode must be one of"),
        ({"reduction": "sum"}, "reduction must be one of"),
        ({"mode": "nd", "axis": 1}, "axis must be 0"),
        ({"reduction": "mean"}, "not bool"),
    ],
)
def test_scatter_execution_rejects_invalid_arguments(backend, options, message):
    inputs = [backend.empty(3, bool), backend.empty(1, np.int32), backend.empty(1, bool)]
    with pytest.raises(InvalidArgumentError, match=message):
        GLScatter(backend, **options).outputs_for(inputs)
