"""GLAttention, through both stages."""

import numpy as np
import pytest

from glbackend import GLAttention, InvalidArgumentError
from tests.support.helpers import assert_matches, make_random_array


def compute_reference(query, key, value, mask=None, scale=None, is_causal=False):
    scores = query.astype("f8") @ key.swapaxes(-1, -2) * (max(query.shape[-1], 1) ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    maxima = scores.max(-1, keepdims=True, initial=-np.inf)
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - maxima)
        weights = np.where(maxima == -np.inf, 0, weights / weights.sum(-1, keepdims=True))
    return (weights @ value).astype(query.dtype)


def check_attention(backend, arrays, tolerance=1e-5, storage="buffer", **options):
    """Compare with the reference, and return the name of each dispatch's shader."""
    attention = GLAttention(backend, **options)
    inputs = [backend.tensor(array, storage=storage) for array in arrays]
    outputs = attention.outputs_for(inputs)
    attention.onResize(inputs, outputs)
    with backend.profile() as timings:
        attention.onExecute(inputs, outputs)
    assert_matches([outputs[0].numpy()], [compute_reference(*arrays, **options)], tolerance)
    return [dispatch.kernel.program.name for dispatch, _ in timings]


def make_arrays(rng, *shapes, dtype="f4"):
    return [make_random_array(rng, shape, dtype) for shape in shapes]


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("mask_dtype", [None, "bool", "f4"])
@pytest.mark.parametrize(("query_count", "key_count"), [(70, 35), (19, 130)])
def test_masks_match_numpy_in_one_dispatch(any_backend, rng, query_count, key_count, mask_dtype, is_causal):
    arrays = make_arrays(rng, (2, 3, query_count, 8), (2, 3, key_count, 8), (2, 3, key_count, 12))
    arrays += [make_random_array(rng, (2, 1, query_count, key_count), mask_dtype)] if mask_dtype else []
    shaders = check_attention(any_backend, arrays, is_causal=is_causal)
    assert any_backend.device.software or shaders == ["attention/attention.comp"]


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 3), (7, 3), (7, 2)],
        [(2, 3, 5, 8), (2, 1, 7, 8), (2, 1, 7, 8)],  # grouped queries
        [(5, 8), (7, 8), (3, 7, 8), (3, 1, 7)],
        [(2, 200), (3, 200), (3, 4), ()],
        [(1, 4), (1100, 4), (1100, 4), (1100,)],
        [(0, 4), (3, 4), (3, 4)],
        [(2, 4), (0, 4), (0, 4), (2, 0)],
        [(2, 0), (3, 0), (3, 4)],
    ],
)
def test_any_valid_shapes_match_numpy(any_backend, rng, shapes):
    check_attention(any_backend, make_arrays(rng, *shapes), is_causal=len(shapes) == 3)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 1e-3), ("f8", 1e-13)])
def test_dtypes_match_numpy(any_backend, rng, dtype, tolerance):
    arrays = make_arrays(rng, (2, 5, 8), (2, 7, 8), (2, 7, 8), (5, 7), dtype=dtype)
    check_attention(any_backend, arrays, tolerance, scale=0.3)


def test_float16_scores_do_not_overflow(any_backend, rng):
    query, key, value = make_arrays(rng, (5, 8), (7, 8), (7, 8), dtype="f2")
    check_attention(any_backend, [query * 300, key * 300, value], 1e-3, scale=1e-5)


def test_image_inputs_are_converted(any_backend, rng):
    check_attention(any_backend, make_arrays(rng, *[(1, 3, 5, 8)] * 3, (1, 1, 5, 5)), storage="image")


def test_fully_masked_query_gives_zeros_but_nan_propagates(any_backend, rng):
    arrays = make_arrays(rng, (4, 8), (70, 8), (70, 8), (4, 70))
    arrays[0][1, 2], arrays[3][2] = np.nan, -np.inf
    expected = compute_reference(*arrays)
    assert np.isnan(expected[1]).all() and not expected[2].any()
    check_attention(any_backend, arrays)


@pytest.mark.parametrize(
    ("shapes", "dtypes", "message"),
    [
        ([(2, 4)] * 2, "ff", "got 2 input"),
        ([(2, 4)] * 3, "ffe", "expected one floating-point dtype"),
        ([(2, 4)] * 3, "iii", "expected one floating-point dtype"),
        ([(4,), (2, 4), (2, 4)], "fff", r"shapes \[4\], \[2, 4\] and \[2, 4\]"),
        ([(2, 4), (2, 5), (2, 4)], "fff", r"expected \[..., L, E\]"),
        ([(2, 4), (3, 4), (2, 4)], "fff", r"expected \[..., L, E\]"),
        ([(2, 2, 4), (3, 2, 4), (2, 4)], "fff", "broadcast"),
        ([(2, 4)] * 3 + [(2, 2)], "fffi", "mask is int32"),
        ([(2, 4)] * 3 + [(3,)], "ffff", r"mask has the shape \[3\]"),
        ([(2, 4)] * 3 + [(1, 2, 2)], "ffff", r"broadcasts to \[2, 2\]"),
    ],
)
def test_invalid_inputs_are_refused(backend, shapes, dtypes, message):
    inputs = [backend.empty(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
    with pytest.raises(InvalidArgumentError, match=message):
        GLAttention(backend).outputs_for(inputs)


@pytest.mark.parametrize("scale", ["1", np.nan, np.inf, [1.0]])
def test_invalid_scale_is_refused(backend, scale):
    with pytest.raises(InvalidArgumentError, match="scale is"):
        GLAttention(backend, scale=scale)
