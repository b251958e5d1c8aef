import itertools
from unittest import mock

import numpy as np
import pytest

from glbackend import GLBackendError, GLTextureSample, GLTextureSampleCoordsGrad, GLTextureSampleGrad, Tensor
from glbackend import functional as F
from glbackend.executions.texture import reader, sample_grad
from tests.support import texture_reference as reference
from tests.support.helpers import assert_same_bits, make_random_array, pack_reference

TEXTURE_2D, CUBE = (2, 8, 12, 4), (2, 6, 4, 4, 4)


def run_execution(execution, *inputs, output=None):
    backend = execution.backend
    tensors = [x if isinstance(x, Tensor) else backend.tensor(x) for x in inputs if x is not None]
    (y,) = execution.outputs_for(tensors)
    if output is not None:
        y = backend.empty(y.shape, y.dtype, **output)
    execution.onResize(tensors, [y])
    execution.onExecute(tensors, [y])
    result = y.numpy()
    np.testing.assert_array_equal(y.numpy(packed=True), pack_reference(result, y.packing, y.packed_axis))
    return result


def assert_close(actual, expected, tolerance=1e-5):
    """`tolerance` is relative to the largest expected magnitude."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=0))


def make_random_coords(rng, texture_shape, points=(2, 9, 11)):
    if len(texture_shape) == 5:
        return make_random_array(rng, (*points, 3))
    return rng.uniform(-1.2, 2.2, (*points, 2)).astype(np.float32)


def check_sample_and_gradients(backend, rng, texture, coords, lod=None, upload=lambda x: x, output=None, **options):
    """Compare sampling and both gradients with the reference."""
    dy = make_random_array(rng, (*coords.shape[:3], texture.shape[-1]), texture.dtype)
    tolerance = 1e-3 if texture.dtype == np.float16 else 1e-5
    points = [upload(x) for x in (coords, lod) if x is not None]
    y = run_execution(GLTextureSample(backend, **options), upload(texture), *points, output=output)
    assert_close(y, reference.sample(texture, coords, lod, **options), tolerance)
    texture_grad = run_execution(
        GLTextureSampleGrad(backend, texture.shape, **options), upload(dy), *points, output=output
    )
    assert_close(texture_grad, reference.sample_grad(dy, coords, texture.shape, lod, **options), tolerance)
    coords_grad = run_execution(
        GLTextureSampleCoordsGrad(backend, **options), upload(dy), upload(texture), *points, output=output
    )
    assert_close(coords_grad, reference.sample_coords_grad(dy, texture, coords, lod, **options), tolerance)
    assert (y.dtype, texture_grad.dtype, coords_grad.dtype) == (texture.dtype, dy.dtype, coords.dtype)


@pytest.mark.parametrize("filter", ["linear", "nearest"])
@pytest.mark.parametrize(
    ("shape", "border"),
    [(TEXTURE_2D, "clamp"), (TEXTURE_2D, "zero"), (TEXTURE_2D, "wrap"), (CUBE, "clamp"), (CUBE, "seamless")],
)
def test_filters_and_borders_match_the_reference(backend, rng, shape, filter, border):
    check_sample_and_gradients(
        backend, rng, make_random_array(rng, shape), make_random_coords(rng, shape), filter=filter, border=border
    )


@pytest.mark.parametrize(
    ("shapes", "filter", "border"),
    [
        ([TEXTURE_2D, (1, 16, 16, 8), (2, 3, 4, 4)], "linear", "wrap"),
        ([(1, 4, 8, 3)], "nearest", "zero"),
        ([CUBE, (1, 6, 7, 7, 4), (2, 6, 10, 10, 4)], "linear", "seamless"),
        ([(2, 23, 15, 4), (1, 1, 27, 4), (1, 19, 2, 4), (1, 1, 1, 4)], "linear", "zero"),
    ],
)
def test_mipmaps_match_the_reference(backend, rng, shapes, filter, border):
    lod = rng.uniform(-1, 5, (2, 9, 11)).astype(np.float32)
    lod[0, 0, :5] = [0, 1, 2, np.inf, -np.inf]
    for shape in shapes:
        check_sample_and_gradients(
            backend,
            rng,
            make_random_array(rng, shape),
            make_random_coords(rng, shape),
            lod,
            filter=filter,
            border=border,
        )


def test_last_mipmap_level_is_the_mean_of_the_texture(backend, rng):
    texture, coords = rng.random((1, 75, 100, 4), np.float32), backend.tensor(make_random_coords(rng, TEXTURE_2D))
    y = F.sample(texture, coords, lod=20)
    assert_close(y.numpy(), np.broadcast_to(texture.mean((0, 1, 2), np.float64), y.shape))
    gradient = F.sample_grad(np.ones(y.shape, np.float32), coords, texture.shape, lod=20)
    assert_close(gradient.numpy(), np.full(texture.shape, 2 * 9 * 11 / 7500))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    "lod", [1, 1.5, np.float64(0.25), np.float32([[[0.5]], [[2.25]]]), np.linspace(0, 3, 11, dtype=np.float32)]
)
def test_lod_broadcasts(backend, rng, lod, compiled):
    def compute_all(texture, coords, dy):
        return (
            F.sample(texture, coords, lod=lod),
            F.sample_grad(dy, coords, TEXTURE_2D, lod=lod),
            F.sample_coords_grad(dy, texture, coords, lod=lod),
        )

    texture, coords, dy = (
        make_random_array(rng, TEXTURE_2D),
        make_random_coords(rng, TEXTURE_2D),
        make_random_array(rng, (2, 9, 11, 4)),
    )
    function = backend.compile(compute_all) if compiled else compute_all
    y, texture_grad, coords_grad = function(*map(backend.tensor, (texture, coords, dy)))
    full_lod = np.broadcast_to(lod, (2, 9, 11))
    assert_close(y.numpy(), reference.sample(texture, coords, full_lod))
    assert_close(texture_grad.numpy(), reference.sample_grad(dy, coords, TEXTURE_2D, full_lod))
    assert_close(coords_grad.numpy(), reference.sample_coords_grad(dy, texture, coords, full_lod))


@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (3, 1, 7, 2), (1, 5, 1, 3), (3, 4, 3, 5), (1, 3, 3, 12), (1, 2, 2, 67)]
)
def test_sampling_supports_any_channel_count_and_shared_textures(any_backend, rng, shape):
    check_sample_and_gradients(
        any_backend, rng, make_random_array(rng, shape), make_random_coords(rng, shape, (3, 15, 7)), border="zero"
    )


@pytest.mark.parametrize(
    ("dtype", "layout", "output"),
    [
        ("float32", {"storage": "image", "packed_axis": -1}, None),
        ("float32", {"storage": "image"}, {"storage": "image"}),
        ("float16", {"storage": "image", "packing": 1}, {"packing": 8, "packed_axis": -1}),
        ("float16", {"packed_axis": -1}, None),
    ],
)
def test_sampling_supports_any_storage_packing_and_dtype(any_backend, rng, dtype, layout, output):
    texture, coords = (
        make_random_array(rng, (2, 5, 6, 3 if output is None else 7), dtype),
        make_random_coords(rng, TEXTURE_2D),
    )
    check_sample_and_gradients(
        any_backend, rng, texture, coords, upload=lambda x: any_backend.tensor(x, **layout), output=output
    )


def test_images_are_sampled_in_one_dispatch(backend, rng):
    arrays = make_random_array(rng, (2, 5, 6, 3), "float16"), make_random_coords(rng, TEXTURE_2D).astype(np.float16)
    inputs = [backend.tensor(x, "image", packed_axis=-1) for x in arrays]
    sampler = GLTextureSample(backend)
    (y,) = sampler.outputs_for(inputs)
    sampler.onResize(inputs, [y])
    with backend.profile() as timings:
        sampler.onExecute(inputs, [y])
    assert (len(timings), y.storage, y.packed_axis) == (1, "image", 3)
    assert_close(y.numpy(), reference.sample(*arrays), 1e-3)


@pytest.mark.parametrize("compiled", [False, True])
def test_functional_calls_match_the_reference(backend, rng, compiled):
    def compute_all(texture, coords, lod):
        options = {"border": "wrap", "lod": lod}
        y = F.sample(texture, coords, **options)
        return y, F.sample_grad(y, coords, TEXTURE_2D, **options), F.sample_coords_grad(y, texture, coords, **options)

    texture, coords, lod = (
        make_random_array(rng, TEXTURE_2D),
        make_random_coords(rng, TEXTURE_2D),
        2 * rng.random((2, 9, 11), np.float32),
    )
    results = (backend.compile(compute_all) if compiled else compute_all)(*map(backend.tensor, (texture, coords, lod)))
    y, texture_grad, coords_grad = (result.numpy() for result in results)
    assert_close(y, reference.sample(texture, coords, lod, border="wrap"))
    assert_close(texture_grad, reference.sample_grad(y, coords, TEXTURE_2D, lod, border="wrap"))
    assert_close(coords_grad, reference.sample_coords_grad(y, texture, coords, lod, border="wrap"))


@pytest.mark.parametrize("channels", [3, 4])
def test_staged_textures_match_the_reference(any_backend, rng, channels):
    shape = (1, 200, 230, channels)
    texture, coords = make_random_array(rng, shape), make_random_coords(rng, shape, (1, 301, 333))
    y = run_execution(GLTextureSample(any_backend, border="zero"), texture, coords)
    assert_close(y, reference.sample(texture, coords, border="zero"))


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "mipmaps"),
    [
        ((2, 7, 5, 1), "float32", {"border": "clamp"}, False),
        ((1, 2, 2, 1), "float32", {"border": "zero"}, False),
        ((1, 8, 4, 1), "float16", {"border": "wrap"}, True),
        ((1, 6, 4, 4, 1), "float32", {"border": "seamless"}, False),
        ((1, 1, 9, 1), "float32", {}, False),
        ((1, 7, 5, 1), "float32", {"filter": "nearest"}, False),
    ],
)
def test_staged_single_channel_textures_match_the_reference(
    gpu_backend, rng, monkeypatch, shape, dtype, options, mipmaps
):
    monkeypatch.setattr(reader, "_MIN_STAGED_BYTES", 0)
    coords = make_random_coords(rng, shape, (2, 29, 31))
    lod = rng.uniform(-1, 2, coords.shape[:3]).astype(np.float32) if mipmaps else None
    check_sample_and_gradients(gpu_backend, rng, make_random_array(rng, shape, dtype), coords, lod, **options)


def test_sampling_supports_folded_grids_and_large_buffers(small_backend, rng):
    shape = (1, 24, 20, 4)
    check_sample_and_gradients(
        small_backend, rng, make_random_array(rng, shape), make_random_coords(rng, shape, (2, 70, 60))
    )


def test_directions_may_have_more_components(backend, rng):
    check_sample_and_gradients(backend, rng, make_random_array(rng, CUBE), make_random_array(rng, (2, 3, 5, 5)))


@pytest.mark.parametrize(("filter", "border"), [("nearest", "clamp"), ("linear", "seamless")])
@pytest.mark.parametrize("scale", [1, 2.0**-120, 2.0**124])
def test_cube_handles_ties_texel_boundaries_and_the_zero_direction(backend, rng, filter, border, scale):
    directions = np.array(list(itertools.product(range(-14, 15), repeat=3)), np.float32)[None, None] * np.float32(scale)
    texture = make_random_array(rng, (1, 6, 12, 12, 4))
    y = run_execution(GLTextureSample(backend, filter, border), texture, directions)
    assert_close(y, reference.sample(texture, directions, None, filter, border))
    assert not y[~directions.any(-1)].any()


def test_weights_are_those_of_float32_on_a_wide_texture(backend, rng):
    shape = (1, 2, 30001, 4)
    coords, dy = rng.random((1, 1, 500, 2), np.float32), make_random_array(rng, (1, 1, 500, 4))
    assert_close(
        run_execution(GLTextureSampleGrad(backend, shape), dy, coords), reference.sample_grad(dy, coords, shape)
    )


@pytest.mark.parametrize("scale", [1e-30, 1e-20, 1e-8, 1, 1e20, 1e35])
def test_gradient_is_accurate_at_any_scale(any_backend, rng, scale):
    coords, dy = make_random_coords(rng, TEXTURE_2D), make_random_array(rng, (2, 9, 11, 4)) * np.float32(scale)
    assert_close(
        run_execution(GLTextureSampleGrad(any_backend, TEXTURE_2D), dy, coords),
        reference.sample_grad(dy, coords, TEXTURE_2D),
        1e-6,
    )


@pytest.mark.parametrize("values", ["ones", "mixed", "one large"])
def test_gradient_sums_a_million_samples_on_one_texel(any_backend, rng, values):
    shape, points = (1, 2, 2, 1), (1, 1024, 1024)
    dy = make_random_array(rng, (*points, 1)) if values == "mixed" else np.full((*points, 1), -1.9999999, np.float32)
    if values == "one large":
        dy[0, 0, 0] = 3e9
    coords = np.full((*points, 2), 0.25, np.float32)
    expected = np.zeros(shape)
    expected[0, 0, 0] = dy.sum(dtype=np.float64)
    assert_close(run_execution(GLTextureSampleGrad(any_backend, shape, border="zero"), dy, coords), expected, 1e-6)


def test_gradient_has_the_same_bits_in_any_order(backend, other_backend, rng):
    shape = (1, 3, 3, 4)
    coords = make_random_coords(rng, shape, (1, 1, 20000))
    dy = make_random_array(rng, (1, 1, 20000, 4)) * np.exp(5 * make_random_array(rng, (1, 1, 20000, 4)))
    first = run_execution(GLTextureSampleGrad(backend, shape), dy, coords)
    for target in (backend, other_backend):
        order = rng.permutation(20000)
        assert_same_bits(run_execution(GLTextureSampleGrad(target, shape), dy[:, :, order], coords[:, :, order]), first)


def make_warped_coords(rng, shape, points, texels_per_sample):
    """Coordinates on a rotated grid around the texture's corner or a cube's, with a few outliers."""
    rows, columns = np.meshgrid(*(np.arange(size) - size / 3 for size in points[1:]), indexing="ij")
    grid = (
        np.stack([0.96 * columns + 0.28 * rows, 0.96 * rows - 0.28 * columns], -1) * texels_per_sample / shape[-2:-4:-1]
    )
    if len(shape) == 5:
        grid = np.concatenate([1 - 2 * grid, np.ones((*points[1:], 1))], -1)
    is_outlier = rng.random((*points, 1)) < 0.05
    return np.where(is_outlier, make_random_coords(rng, shape, points), grid).astype(np.float32)


@pytest.mark.parametrize(
    ("shape", "points", "options", "mipmaps"),
    [
        ((2, 21, 18, 4), (2, 19, 23), {"border": "clamp"}, False),
        ((1, 33, 29, 3), (3, 17, 21), {"border": "zero"}, False),
        ((1, 40, 37, 2), (1, 35, 40), {"border": "wrap"}, False),
        ((1, 300, 1, 1), (1, 700, 3), {"border": "zero"}, False),
        ((2, 1, 300, 1), (2, 1, 700), {"filter": "nearest", "border": "zero"}, False),
        ((1, 6, 12, 12, 3), (1, 33, 35), {"border": "seamless"}, False),
        ((1, 9, 7, 6), (1, 20, 21), {}, False),
        ((1, 16, 24, 2), (1, 20, 21), {}, True),
        ((1, 11, 14, 2), (1, 20, 21), {}, True),
    ],
)
def test_gradient_kernels_give_identical_bits(
    backend, other_backend, gpu_backend, rng, shape, points, options, mipmaps
):
    def run_on(target):
        with target.profile() as timings:
            result = run_execution(GLTextureSampleGrad(target, shape, **options), dy, coords, lod)
        return result, {dispatch.kernel.program.name for dispatch, _ in timings}

    lod = rng.uniform(-1, 3, points).astype(np.float32) if mipmaps else None
    for texels_per_sample in (0.3, 1.4):
        coords, dy = (
            make_warped_coords(rng, shape, points, texels_per_sample),
            make_random_array(rng, (*points, shape[-1])),
        )
        dy[0, 0, 1], dy[0, -1, -1, 0] = 0, np.inf
        expected = reference.sample_grad(dy, coords, shape, lod, **options)
        coords[0, 0, 1], dy[0, 0, 1] = np.nan, 1
        first, shaders = run_on(gpu_backend)
        assert "texture/clear.comp" not in shaders
        np.testing.assert_allclose(first, expected, rtol=0, atol=1e-5 * np.abs(expected[np.isfinite(expected)]).max())
        for target in (backend, other_backend):
            with mock.patch.object(sample_grad, "_MAX_FUSED_CLEAR_VEC4S", 0):
                result, shaders = run_on(target)
            assert ("texture/grad_window.comp" in shaders) == (target is gpu_backend and shape[-1] <= 4 and not mipmaps)
            assert_same_bits(result, first)


@pytest.mark.parametrize(("side", "points"), [(5, 150), (150, 5)])
def test_gradient_fuses_scale_and_clear_across_workgroups(gpu_backend, rng, side, points):
    shape = (1, side, side, 3)
    coords, dy = make_random_coords(rng, shape, (1, points, points)), make_random_array(rng, (1, points, points, 3))
    dy[0, -1, -1] = 1e25
    assert_close(
        run_execution(GLTextureSampleGrad(gpu_backend, shape), dy, coords), reference.sample_grad(dy, coords, shape)
    )


def test_samples_that_touch_nothing_do_not_set_the_scale(backend, rng):
    coords, dy = make_random_coords(rng, TEXTURE_2D), make_random_array(rng, (2, 9, 11, 4))
    coords[0, 0, 0], dy[0, 0, 0] = 5, 1e30
    expected = reference.sample_grad(dy, coords, TEXTURE_2D, border="zero")
    assert_close(run_execution(GLTextureSampleGrad(backend, TEXTURE_2D, border="zero"), dy, coords), expected)


def test_non_finite_dy_reaches_only_its_own_texels(any_backend, rng):
    coords, dy = rng.random((2, 9, 11, 2), np.float32), make_random_array(rng, (2, 9, 11, 4))
    coords[0, 0, 1] = coords[0, 0, 0]
    dy[0, 0, 0], dy[0, 0, 1, :2] = [np.inf, -np.inf, np.nan, 1], [-np.inf, -np.inf]
    dy[1, 2, 3, 3] = np.inf
    expected = reference.sample_grad(dy, coords, TEXTURE_2D)
    assert np.isnan(expected).any() and np.isposinf(expected).any() and np.isneginf(expected).any()
    np.testing.assert_allclose(
        run_execution(GLTextureSampleGrad(any_backend, TEXTURE_2D), dy, coords), expected, atol=1e-5
    )


@pytest.mark.parametrize(("shape", "border"), [(TEXTURE_2D, "clamp"), (TEXTURE_2D, "wrap"), (CUBE, "seamless")])
def test_non_finite_coords_give_zero_and_no_gradient(backend, rng, shape, border):
    texture, coords, dy = (
        make_random_array(rng, shape),
        make_random_coords(rng, shape),
        make_random_array(rng, (2, 9, 11, 4)),
    )
    non_finite_coords, is_finite = coords.copy(), np.ones((2, 9, 11, 1))
    non_finite_coords[1, 0, :3, 0] = non_finite_coords[1, 0, 3:6, -1] = [np.nan, np.inf, -np.inf]
    is_finite[1, 0, :6] = 0
    y = run_execution(GLTextureSample(backend, border=border), texture, non_finite_coords)
    assert_close(y, is_finite * reference.sample(texture, coords, border=border))
    texture_grad = run_execution(GLTextureSampleGrad(backend, shape, border=border), dy, non_finite_coords)
    assert_close(texture_grad, reference.sample_grad(dy * is_finite, coords, shape, border=border))
    coords_grad = run_execution(GLTextureSampleCoordsGrad(backend, border=border), dy, texture, non_finite_coords)
    assert_close(coords_grad, reference.sample_coords_grad(dy * is_finite, texture, coords, border=border))


def test_huge_coords_clamp_to_the_edge(backend, rng):
    texture = make_random_array(rng, (1, 3, 5, 4))
    coords = np.array([[[[3e38, -3e38], [-1e12, 1e12]]]], np.float32)
    assert_close(run_execution(GLTextureSample(backend), texture, coords)[0, 0], texture[0, [0, -1], [-1, 0]])


def test_coords_grad_is_zero_without_channels(backend, rng):
    coords, dy = make_random_coords(rng, TEXTURE_2D), np.zeros((2, 9, 11, 0), np.float32)
    coords_grad = run_execution(GLTextureSampleCoordsGrad(backend), dy, np.zeros((2, 3, 3, 0), np.float32), coords)
    np.testing.assert_array_equal(coords_grad, np.zeros_like(coords))


def test_sampling_supports_empty_coords(any_backend, rng):
    coords, dy = np.zeros((2, 0, 3, 2), np.float32), np.zeros((2, 0, 3, 4), np.float32)
    assert run_execution(GLTextureSample(any_backend), make_random_array(rng, TEXTURE_2D), coords).shape == dy.shape
    assert_same_bits(
        run_execution(GLTextureSampleGrad(any_backend, TEXTURE_2D), dy, coords), np.zeros(TEXTURE_2D, np.float32)
    )


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([TEXTURE_2D, (2, 3, 3, 2)], {"filter": "cubic"}, "cubic"),
        ([TEXTURE_2D, (2, 3, 3, 2)], {"border": "mirror"}, "mirror"),
        ([TEXTURE_2D, (2, 3, 3, 2)], {"border": "seamless"}, "2-D texture .* 'seamless'"),
        ([CUBE, (2, 3, 3, 3)], {"border": "wrap"}, "cube map .* 'wrap'"),
        ([TEXTURE_2D, (2, 3, 3, 3)], {}, r"coords .*\[2, 3, 3, 3\]"),
        ([CUBE, (2, 3, 3, 2)], {}, r"coords .*\[2, 3, 3, 2\]"),
        ([TEXTURE_2D, (3, 3, 3, 2)], {}, "batch"),
        ([(1, 6, 4, 5, 3), (1, 3, 3, 3)], {}, r"\[1, 6, 4, 5, 3\]"),
        ([(1, 0, 4, 3), (1, 3, 3, 2)], {}, r"\[1, 0, 4, 3\]"),
        ([TEXTURE_2D, (2, 3, 3, 2), (2, 3)], {}, "lod"),
        ([TEXTURE_2D], {}, "texture, coords"),
    ],
)
def test_sample_rejects_invalid_arguments(backend, shapes, options, message):
    with pytest.raises(GLBackendError, match=message):
        GLTextureSample(backend, **options).outputs_for([backend.empty(shape) for shape in shapes])


def test_sample_grad_rejects_invalid_dy(backend):
    gradient, coords = GLTextureSampleGrad(backend, TEXTURE_2D), backend.empty((2, 3, 3, 2))
    with pytest.raises(GLBackendError, match=r"dy .*\[2, 3, 3, 5\]"):
        gradient.outputs_for([backend.empty((2, 3, 3, 5)), coords])
    with pytest.raises(GLBackendError, match=r"dy .*float64"):
        gradient.outputs_for([backend.empty((2, 3, 3, 4), np.float64), coords])
