import numpy as np
import pytest

from glbackend import GLBackendError, InferenceSession
from tests.support.helpers import assert_matches, make_model, make_node, make_random_array


def run_operator(backend, operator, x, opset=20, **constants):
    model = make_model([operator], {"x": x}, constants, opset=opset)
    return InferenceSession(model, backend=backend).run(None, {"x": x})


def to_complex(x):
    return x.astype(np.float64) @ np.array([1, 1j] if x.shape[-1] == 2 else [1])


def to_components(z, dtype=np.float32):
    return [np.stack([z.real, z.imag] if np.iscomplexobj(z) else [z], -1).astype(dtype)]


@pytest.mark.parametrize("length", [1, 2, 7, 60, 400, 512, 251, 514, 70001])
@pytest.mark.parametrize(
    ("component_count", "inverse", "onesided", "reference"),
    [(2, 0, 0, np.fft.fft), (2, 1, 0, np.fft.ifft), (1, 0, 1, np.fft.rfft), (2, 1, 1, np.fft.irfft)],
)
def test_dft_pads_and_truncates_to_any_length(backend, rng, length, component_count, inverse, onesided, reference):
    x = make_random_array(rng, (2, 220, 3, component_count) if length < 1000 else (1, length, 1, component_count))
    dft = make_node("DFT", "x length axis", inverse=inverse, onesided=onesided)
    y = run_operator(backend, dft, x, length=np.int64(length), axis=np.int64(-3))
    assert_matches(y, to_components(reference(to_complex(x), length, 1)), 2e-6)


@pytest.mark.parametrize(("opset", "attributes", "axis"), [(17, {}, 1), (17, {"axis": 0}, 0), (20, {}, 2)])
def test_dft_default_axis_depends_on_opset(backend, rng, opset, attributes, axis):
    x = make_random_array(rng, (3, 4, 5, 1))
    y = run_operator(backend, make_node("DFT", "x", **attributes), x, opset)
    assert_matches(y, to_components(np.fft.fft(to_complex(x), axis=axis)))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("float64", 1e-14)])
@pytest.mark.parametrize("length", [48, 263])
def test_dft_supports_other_dtypes(backend, rng, dtype, tolerance, length):
    x = make_random_array(rng, (2, length, 2), dtype)
    assert_matches(
        run_operator(backend, make_node("DFT", "x", inverse=1), x),
        to_components(np.fft.ifft(to_complex(x)), dtype),
        tolerance,
    )


@pytest.mark.parametrize(("component_count", "length", "windowed"), [(1, 400, True), (2, 16, False), (1, 257, True)])
def test_stft_matches_numpy(backend, rng, component_count, length, windowed):
    x, window = make_random_array(rng, (2, 1000, component_count)), make_random_array(rng, (length,))
    stft = make_node("STFT", "x step window" if windowed else "x step _ length", onesided=int(component_count == 1))
    y = run_operator(backend, stft, x, step=np.int64(160), window=window, length=np.int64(length))
    frames = np.lib.stride_tricks.sliding_window_view(to_complex(x), length, 1)[:, ::160] * (window if windowed else 1)
    assert_matches(y, to_components(np.fft.rfft(frames) if component_count == 1 else np.fft.fft(frames)))


@pytest.mark.parametrize(
    ("operator", "shape", "scalar", "message"),
    [
        (make_node("DFT", "x _ n"), (2, 4, 2), 2, "axis 2"),
        (make_node("DFT", "x n"), (2, 4, 3), 4, r"\[2, 4, 3\]"),
        (make_node("DFT", "x n"), (2, 4, 2), 0, "dft_length"),
        (make_node("STFT", "x n"), (2, 4, 1), 0, "frame_step"),
        (make_node("STFT", "x n _ n"), (2, 4, 1), 5, "frame_length 5"),
    ],
)
def test_dft_and_stft_reject_invalid_arguments(backend, operator, shape, scalar, message):
    with pytest.raises(GLBackendError, match=message):
        run_operator(backend, operator, np.zeros(shape, np.float32), n=np.int64(scalar))
