import numpy as np
import pytest

from glbackend import GLBackendError, GLConcat
from glbackend.ops.strided.concat import lower_concat
from tests.support.helpers import (
    assert_same_bits,
    check_against_onnxruntime,
    make_node,
    make_random_array,
    pack_reference,
)
from tests.support.movement import (
    assert_stored_bits,
    make_both_layouts,
    run_execution,
)


def apply_concat(backend, tensors, axis):
    return backend.call(("concat", axis), lambda recorder, xs: [lower_concat(recorder, *xs, axis=axis)], tensors)[0]


@pytest.mark.parametrize("lengths", [(4, 8), (3, 0, 5), (8, 3), (4,) * 13 + (2,), (1, 2) * 19, (0, 0), (0, 7)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concat_accepts_any_input_count(small_backend, rng, lengths, axis):
    arrays = [np.moveaxis(make_random_array(rng, (length, 3, 5)), 0, axis) for length in lengths]
    expected = np.concatenate(arrays, axis)
    assert_same_bits(apply_concat(small_backend, list(map(small_backend.tensor, arrays)), axis).numpy(), expected)
    y = apply_concat(small_backend, [make_both_layouts(small_backend, array)[1] for array in arrays], axis)
    assert_same_bits(y.numpy(packed=True), pack_reference(expected, y.packing, 1))
    assert y.spec == y.spec.to_channels_last() or not y.size


@pytest.mark.parametrize("dtype", ["bool", "float16", "int64"])
def test_concat_accepts_mixed_layouts(backend, rng, dtype):
    a, b = make_random_array(rng, (2, 5, 3), dtype), make_random_array(rng, (2, 6, 3), dtype)
    y = apply_concat(backend, [backend.tensor(a, "image"), make_both_layouts(backend, b)[1]], 1)
    assert_same_bits(y.numpy(), np.concatenate([a, b], 1))


def test_concat_folds_shape_arithmetic(backend, rng):
    nodes = [
        make_node("Shape", "x", "shape"),
        make_node("Gather", "shape last", "width"),
        make_node("Slice", "shape zero one", "batch"),
        make_node("Concat", "width batch all", "new_shape", axis=0),
        make_node("Reshape", "x new_shape"),
    ]
    constants = {"last": [-1], "zero": [0], "one": [1], "all": [-1]}
    check_against_onnxruntime(backend, nodes, {"x": make_random_array(rng, (2, 3, 4))}, constants)


@pytest.mark.parametrize("other", [np.zeros((3, 3), "f"), np.zeros(2, "f"), np.zeros((2, 3), "i")])
def test_concat_rejects_mismatched_inputs(backend, other):
    with pytest.raises(GLBackendError, match="cannot concatenate"):
        apply_concat(backend, [backend.empty((2, 3)), backend.tensor(other)], 1)


@pytest.mark.parametrize("storage", ["buffer", "image"])
@pytest.mark.parametrize("lengths", [(3, 0, 6), (0, 5)])
def test_concat_execution_fills_an_output_of_any_layout(backend, rng, lengths, storage):
    inputs = [backend.empty((2, length, 3)) for length in lengths]
    concat, y = GLConcat(backend, axis=-2), backend.empty((2, sum(lengths), 3), storage=storage)
    concat.onResize(inputs, [y])
    for _ in range(2):
        arrays = [make_random_array(rng, x.shape) for x in inputs]
        concat.onExecute([backend.tensor(array) for array in arrays], [y])
        assert_stored_bits(y, np.concatenate(arrays, 1))


def test_concat_execution_returns_its_only_nonempty_input(backend):
    inputs = [backend.empty((0, 3)), backend.empty((2, 3))]
    assert run_execution(GLConcat(backend), inputs) is inputs[1]


def test_concat_execution_rejects_invalid_arguments(backend):
    with pytest.raises(GLBackendError, match="axis must be an integer"):
        GLConcat(backend, axis="1")
    with pytest.raises(GLBackendError, match="at least 1 input"):
        GLConcat(backend).outputs_for([])
