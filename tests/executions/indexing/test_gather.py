import numpy as np
import pytest

from glbackend import GLGather, InvalidArgumentError
from tests.support.helpers import (
    assert_same_bits,
    check_against_onnxruntime,
    make_node,
    make_random_array,
)
from tests.support.movement import check_device_and_host, make_random_indices, run_execution, run_op


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [-1, [[0, 2], [-3, 1]], np.zeros(0, np.int32)])
def test_gather_matches_onnxruntime(backend, rng, axis, indices):
    data = {"x": make_random_array(rng, (3, 5, 4)), "indices": np.asarray(indices)}
    check_device_and_host(backend, [make_node("Gather", "x indices", axis=axis)], data, {})


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64"])
@pytest.mark.parametrize("width", [64, 61])
def test_gather_reads_a_table_larger_than_one_binding(small_backend, rng, dtype, width):
    table, indices = make_random_array(rng, (300, width), dtype), make_random_indices(rng, (3, 50), 300)
    assert_same_bits(run_op(small_backend, "Gather", table, indices), table[indices])


@pytest.mark.parametrize(("batch_dims", "length"), [(0, 1), (0, 4), (1, 2), (2, 1)])
def test_gather_nd_matches_onnxruntime(backend, rng, batch_dims, length):
    x = make_random_array(rng, (2, 3, 5, 4))
    indices = make_random_indices(rng, (2, 3, 6, length), x.shape[batch_dims : batch_dims + length])
    nodes = [make_node("GatherND", "x indices", batch_dims=batch_dims)]
    check_against_onnxruntime(backend, nodes, {"x": x, "indices": indices}, tolerance=0)


@pytest.mark.parametrize(("axis", "index"), [(0, 1), (1, -1), (-1, 0), (2, 3)])
def test_gather_with_a_constant_scalar_index_is_bounds_checked(any_backend, rng, axis, index):
    constants = {"w": make_random_array(rng, (6, 3, 1, 1)), "index": np.int64(index)}
    nodes = [make_node("Conv", "x w", "h"), make_node("Gather", "h index", axis=axis)]
    session = check_against_onnxruntime(any_backend, nodes, {"x": make_random_array(rng, (2, 3, 4, 1))}, constants)
    if index > 0:
        with pytest.raises(InvalidArgumentError, match=f"index {index} is out of range"):
            session.run(None, {"x": make_random_array(rng, (1, 3, 1, 1))})


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_gather_execution_matches_numpy_in_every_mode(backend, rng, storage):
    array, indices = make_random_array(rng, (3, 5, 4), "float16"), make_random_indices(rng, (3, 5, 2), 3)
    inputs = [backend.tensor(array, storage), backend.tensor(indices, storage)]
    for options, expected in [
        ({"axis": -2}, array.take(indices, -2)),
        ({"axis": 2, "mode": "elements"}, np.take_along_axis(array, indices, 2)),
        ({"mode": "nd"}, array[indices[..., 0], indices[..., 1]]),
        ({"mode": "nd", "batch_dims": 1}, array[np.arange(3)[:, None], indices[..., 0], indices[..., 1]]),
    ]:
        assert_same_bits(run_execution(GLGather(backend, **options), inputs).numpy(), expected)


def test_gather_execution_reports_an_out_of_range_index_and_recovers(backend):
    gather, inputs = GLGather(backend), [backend.tensor(np.float32([1, 2, 3])), backend.tensor(np.int32([0, 3]))]
    y = run_execution(gather, inputs)
    with pytest.raises(InvalidArgumentError, match="index 3 is out of range"):
        y.numpy()
    inputs[1].write(np.int32([-1, 1]))
    gather.onExecute(inputs, [y])
    assert y.numpy().tolist() == [3, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "clip"}, "mode must be one of"),
        ({"axis": 0.5}, "axis must be an integer"),
        ({"axis": 2}, "axis 2"),
        ({"batch_dims": 1}, "batch_dims must be 0"),
        ({"mode": "nd", "axis": 1}, "axis must be 0"),
        ({"mode": "nd", "batch_dims": 1}, "below the rank of indices"),
    ],
)
def test_gather_execution_rejects_invalid_arguments(backend, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        GLGather(backend, **options).outputs_for([backend.empty((2, 3)), backend.empty(1, np.int32)])
