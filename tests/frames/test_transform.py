import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glbackend import FrameTransform, InvalidArgumentError
from tests.support.helpers import assert_same_bits, make_random_array

Image = pytest.importorskip("PIL.Image")

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
sizes = st.tuples(st.integers(1, 40), st.integers(1, 40))


def resize_with_pillow(planes, height, width):
    """Apply Pillow's antialiased bilinear filter to [channels, height, width]."""
    return np.stack([Image.fromarray(x.astype(np.float32)).resize((width, height), Image.BILINEAR) for x in planes])


def convert_to_planes(frame):
    return frame.transpose(2, 0, 1) / 255


@given(sizes, sizes, st.booleans(), st.booleans())
def test_stretch_matches_pillow(backend, frame_size, size, flip, mirror):
    frame = make_random_array(np.random.default_rng(0), (*frame_size, 3), np.uint8)
    transform = FrameTransform(size, flip=flip, mirror=mirror, mean=MEAN, std=STD)
    expected = resize_with_pillow(convert_to_planes(frame[:: -1 if flip else 1, :: -1 if mirror else 1]), *size)
    actual = transform.preprocess(backend.tensor(frame)).numpy()
    np.testing.assert_allclose(actual[0], (expected - MEAN[:, None, None]) / STD[:, None, None], atol=1e-4)


@given(sizes, sizes)
def test_nearest_and_linear_filters_match_numpy(backend, frame_size, size):
    frame = np.random.default_rng(0).random(frame_size, np.float32)
    rows, columns = ((2 * np.arange(m) + 1) * n / (2 * m) for n, m in zip(frame_size, size, strict=True))
    nearest, linear = (
        FrameTransform(size, filter=name, channels="gray").preprocess(backend.tensor(frame)).numpy()[0, 0]
        for name in ("nearest", "linear")
    )
    np.testing.assert_allclose(nearest, frame[rows.astype(int)][:, columns.astype(int)], atol=1e-6)
    resized_rows = np.array([np.interp(columns - 0.5, range(frame_size[1]), row) for row in frame])
    expected = np.array([np.interp(rows - 0.5, range(frame_size[0]), column) for column in resized_rows.T]).T
    np.testing.assert_allclose(linear, expected, atol=1e-5)


def test_letterbox_and_its_inverse_match_pillow(any_backend, rng):
    frame = make_random_array(rng, (30, 60, 3), np.uint8)
    transform = FrameTransform((24, 20), "letterbox", fill=0.5, channels="bgr")
    assert transform.placement((30, 60)) == (0, 7, 20, 10)
    expected = np.full((3, 24, 20), 0.5)
    expected[:, 7:17] = resize_with_pillow(convert_to_planes(frame), 10, 20)[::-1]
    batch = transform.preprocess(any_backend.tensor(frame))
    np.testing.assert_allclose(batch.numpy()[0], expected, atol=1e-5)
    restored = transform.postprocess(batch, (30, 60)).numpy()
    assert (
        np.abs(restored[0] - 255 * resize_with_pillow(expected[::-1, 7:17], 30, 60).transpose(1, 2, 0)).max() <= 0.501
    )


def test_zoomed_crop_and_its_inverse_match_pillow(backend, rng):
    frame = make_random_array(rng, (32, 64, 3), np.uint8)
    transform = FrameTransform((14, 14), "crop", zoom=16 / 14, fill=(1, 0, 0))
    batch = transform.preprocess(backend.tensor(frame))
    expected = resize_with_pillow(convert_to_planes(frame), 16, 32)[:, 1:15, 9:23]
    np.testing.assert_allclose(batch.numpy()[0], expected, atol=1e-5)
    expected_frame = np.tile([255.0, 0, 0], (32, 64, 1))
    expected_frame[2:30, 18:46] = 255 * resize_with_pillow(expected, 28, 28).transpose(1, 2, 0)
    assert np.abs(transform.postprocess(batch, (32, 64)).numpy()[0] - expected_frame).max() <= 0.501


def test_postprocess_accepts_another_resolution(backend, rng):
    mask = rng.random((1, 1, 8, 8), np.float32)
    transform = FrameTransform((32, 32), "letterbox", channels="gray", flip=True)
    out = transform.postprocess(backend.tensor(mask), backend.empty((20, 40, 4))).numpy()
    np.testing.assert_allclose(
        out[..., :3], np.dstack(3 * [resize_with_pillow(mask[0, :, 2:6], 20, 40)[0, ::-1]]), atol=1e-5
    )
    assert (out[..., 3] == 1).all()


@pytest.mark.parametrize(
    ("channels", "layout", "dtype", "storage"),
    [("rgb", "nchw", "f4", "buffer"), ("bgra", "nhwc", "f2", "buffer"), ("bgr", "nhwc", "u1", "image")],
)
def test_batch_round_trip_is_exact(any_backend, rng, channels, layout, dtype, storage):
    frames = make_random_array(rng, (2, 5, 7, len(channels)), np.uint8)
    options = {} if dtype == "u1" else {"mean": 0.5, "std": 0.25}
    transform = FrameTransform(flip=True, channels=channels, layout=layout, dtype=dtype, **options)
    batch = transform.preprocess(any_backend.tensor(frames, storage))
    expected = frames[:, ::-1][..., ["rgba".index(name) for name in channels]]
    expected = expected if dtype == "u1" else (expected / 255 - 0.5) / 0.25
    np.testing.assert_allclose(batch.numpy(), expected if layout == "nhwc" else np.moveaxis(expected, 3, 1), atol=1e-3)
    assert_same_bits(transform.postprocess(batch, any_backend.empty(frames.shape, "u1", storage)).numpy(), frames)


def test_uint16_frames_convert_to_and_from_gray(backend, rng):
    frame = make_random_array(rng, (4, 5, 3), np.uint16)
    gray = FrameTransform(channels="gray").preprocess(backend.tensor(frame)).numpy()
    np.testing.assert_allclose(gray[0, 0], frame @ [0.299, 0.587, 0.114] / 65535, atol=1e-6)
    rgb = FrameTransform().preprocess(backend.tensor(frame[..., 0], "image")).numpy()
    np.testing.assert_allclose(rgb[0], 3 * [frame[..., 0] / 65535], atol=1e-6)


def test_out_of_range_outputs_saturate_without_affecting_adjacent_pixels(backend):
    y = np.full((1, 3, 1, 5), 0.2, np.float32)
    y[0, 0, 0] = [np.nan, 0.2, np.inf, -7, 7]
    expected = np.full((1, 1, 5, 3), 51, np.uint8)
    expected[0, 0, :, 0] = [0, 51, 255, 0, 255]
    assert_same_bits(FrameTransform().postprocess(backend.tensor(y)).numpy(), expected)


def test_large_downscale_averages_every_pixel(backend, rng):
    frame = rng.random((120, 120), np.float32)
    actual = FrameTransform((2, 2), channels="gray").preprocess(backend.tensor(frame)).numpy()
    np.testing.assert_allclose(actual[0], resize_with_pillow([frame], 2, 2), atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [{"size": 224}, {"size": (0, 3)}, {"fit": "pad"}, {"std": 0}, {"mean": (1, 2)}, {"dtype": "i4"}, {"zoom": 0}],
)
def test_invalid_options_raise(options):
    with pytest.raises(InvalidArgumentError):
        FrameTransform(**options)


def test_invalid_tensors_raise(backend):
    transform, frame = FrameTransform(), backend.empty((4, 4, 3), np.uint8)
    for call in (
        lambda: transform.preprocess(np.zeros((4, 4, 3))),
        lambda: transform.preprocess(backend.empty((3, 8, 8))),
        lambda: transform.preprocess(backend.empty((0, 8, 3))),
        lambda: transform.preprocess(frame, backend.empty((1, 3, 4, 5))),
        lambda: transform.postprocess(backend.empty((1, 2, 4, 4))),
        lambda: transform.postprocess(backend.empty((2, 3, 4, 4)), frame),
    ):
        with pytest.raises(InvalidArgumentError):
            call()


@pytest.mark.parametrize(("frame_size", "side", "expected_height"), [((13, 26), 15, 8), ((5, 10), 5, 3)])
def test_placement_rounds_an_exact_half_up(frame_size, side, expected_height):
    assert FrameTransform(size=(side, side), fit="letterbox").placement(frame_size).height == expected_height
