import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glbackend import GLBackendError
from glbackend.executions.reduce.reduce import GLReduce
from tests.support.helpers import assert_same_bits, make_random_array, pack_reference

OPS = ["sum", "mean", "max", "min", "prod"]


def compute_reference(array, op, axis, keepdims=False):
    """Reduce in float64. An empty maximum or minimum gives the identity element."""
    initial = {"max": {"initial": -np.inf}, "min": {"initial": np.inf}}.get(op, {})
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return np.asarray(getattr(np, op)(array.astype(np.float64), axis, keepdims=keepdims, **initial))


def run_reduce(x, op, axis, keepdims=False, y=None, **options):
    execution = GLReduce(x.backend, op, axis, keepdims, **options)
    if y is None:
        (y,) = execution.outputs_for([x])
    y.view_as_stored().write(np.ones(y.spec.stored_shape, y.dtype))
    execution.onResize([x], [y])
    execution.onExecute([x], [y])
    result = y.numpy()
    assert_same_bits(y.numpy(packed=True), pack_reference(result, y.packing, y.packed_axis))
    return result


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_reduce_supports_every_set_of_axes(any_backend, rng, storage):
    array = make_random_array(rng, (2, 7, 5, 12))
    x = any_backend.tensor(array, storage)
    for count in range(5):
        for axes in itertools.combinations(range(4), count):
            assert_close(run_reduce(x, "sum", axes), compute_reference(array, "sum", axes))


@given(st.data())
def test_reduce_supports_any_rank_and_packing(any_backend, data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 4, 9, 17]), min_size=1, max_size=4))
    axis = st.integers(0, len(shape) - 1)
    axes, keepdims = tuple(data.draw(st.sets(axis))), data.draw(st.booleans())
    array = make_random_array(np.random.default_rng(1), shape) - 9  # below the zeros of the padding lanes
    x = any_backend.tensor(array, packing=data.draw(st.sampled_from([1, 4, 8, 16])), packed_axis=data.draw(axis))
    assert_close(run_reduce(x, "max", axes, keepdims), compute_reference(array, "max", axes, keepdims), 0)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300_001,), None),
        ((70_001, 3), 0),
        ((3, 70_001), 1),
        ((2, 9000, 8), 1),
        ((50_001, 3), 1),
        ((3, 900, 5, 7), (1, 3)),
    ],
)
def test_mean_is_accurate_for_extreme_aspect_ratios(any_backend, rng, shape, axis):
    array = make_random_array(rng, shape) + 1
    assert_close(run_reduce(any_backend.tensor(array), "mean", axis), compute_reference(array, "mean", axis), 1e-6)


def test_long_reduction_ignores_padding_lanes(any_backend, rng):
    array = make_random_array(rng, (2, 5, 90, 91)) + 9
    x = any_backend.tensor(array, "image")
    for axis in [None, (2, 3)]:
        assert_close(run_reduce(x, "min", axis), compute_reference(array, "min", axis), 0)


@pytest.mark.parametrize("op", OPS)
def test_reduce_handles_special_values_and_empty_axes(backend, op):
    inf, nan = np.inf, np.nan
    array = np.array([[1, nan, 2], [nan, 1, 2], [1, 2, nan], [-inf] * 3, [inf] * 3, [inf, -inf, 0], [3, 4, -5]], "f4")
    for values, axis in [(array, 1), (array.T, 0), (array[:, :0], 1), (array[:0], 1), (array[:, :1], -1)]:
        assert_close(run_reduce(backend.tensor(values), op, axis), compute_reference(values, op, axis))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64"])
def test_integer_reductions_are_exact(backend, rng, dtype):
    array = make_random_array(rng, (5, 37), dtype) | 1
    x = backend.tensor(array, "image")
    for op in ("sum", "prod"):
        assert_same_bits(run_reduce(x, op, 0), getattr(array, op)(0, dtype))
    assert_same_bits(run_reduce(x, "max", 1), array.max(1))
    assert_same_bits(run_reduce(x, "min", 1), array.min(1))


def test_integer_mean_does_not_overflow(backend):
    x = backend.tensor(np.array([[2**31 - 1] * 3, [-5, -1, -1]], np.int32))
    assert_same_bits(run_reduce(x, "mean", 1), np.array([2**31 - 1, -2], np.int32))


def test_reduce_counts_bool_and_widens_to_dtype(backend, rng):
    mask, pixels = make_random_array(rng, (6, 3), bool), make_random_array(rng, (6, 300), np.uint8)
    for op in ("sum", "max", "min"):
        assert_same_bits(run_reduce(backend.tensor(mask), op, 1), getattr(mask, op)(1))
    assert_same_bits(run_reduce(backend.tensor(pixels), "sum", 1, dtype="int32"), pixels.sum(1, np.int32))


def test_accumulator_is_float32_or_wider(any_backend, rng):
    float16_values, float64_values = (
        rng.uniform(100, 200, (3, 20_000)).astype(np.float16),
        make_random_array(rng, (3, 2000), "f8"),
    )
    assert_close(
        run_reduce(any_backend.tensor(float16_values), "mean", 1), compute_reference(float16_values, "mean", 1), 5e-4
    )
    assert_close(run_reduce(any_backend.tensor(float64_values), "mean", 1), float64_values.mean(1), 1e-15)


@pytest.mark.parametrize(("source", "target"), [("buffer", "image"), ("image", "buffer"), ("image", "image")])
def test_reduce_writes_an_output_in_any_storage(backend, rng, source, target):
    array = make_random_array(rng, (2, 7, 5, 12))
    for axis in (1, 3):
        expected = compute_reference(array, "sum", axis)
        y = backend.empty(expected.shape, storage=target)
        assert_close(run_reduce(backend.tensor(array, source), "sum", axis, y=y), expected)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_reduce_handles_tensors_past_grid_and_binding_limits(small_backend, rng, axis):
    array = make_random_array(rng, (300, 1001))
    assert_close(run_reduce(small_backend.tensor(array), "mean", axis), compute_reference(array, "mean", axis))


@pytest.mark.parametrize(
    ("op", "axis", "message"),
    [("median", 0, "median"), ("sum", 2, "axis 2"), ("sum", (0, -2), "twice"), ("sum", 0.5, "axis 0.5")],
)
def test_reduce_rejects_invalid_arguments(backend, op, axis, message):
    with pytest.raises(GLBackendError, match=message):
        GLReduce(backend, op, axis).outputs_for([backend.empty((2, 3))])


@pytest.mark.parametrize(("shape", "storage"), [((7, 3001), "buffer"), ((7, 3001), "image"), ((2, 38, 9, 7), "image")])
def test_long_runs_fill_whole_words_and_texels(any_backend, rng, shape, storage):
    array = make_random_array(rng, shape, np.float16)
    assert_same_bits(run_reduce(any_backend.tensor(array, storage), "max", 1), array.max(1))


@pytest.mark.parametrize("dtype", ["int8", "int64"])
@pytest.mark.parametrize("shape", [(1, 3000), (1, 70_001), (3, 40_000), (5, 150_001)])
def test_few_long_rows_sum_exactly_in_8_and_64_bits(gpu_backend, rng, shape, dtype):
    array = make_random_array(rng, shape, dtype)
    assert_same_bits(run_reduce(gpu_backend.tensor(array), "sum", 1), array.sum(1, dtype))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_packed_float16_reduces_in_float64(any_backend, rng, axis):
    array = make_random_array(rng, (3, 5, 9), np.float16)
    mean = run_reduce(any_backend.tensor(array, "image"), "mean", axis, dtype="float64")
    assert_close(mean, compute_reference(array, "mean", axis), 1e-15)
