"""Kokoro, a text-to-speech model whose vocoder takes the phase of an STFT with PyTorch's exported atan2."""

import shutil
import subprocess
import tarfile

import numpy as np
import onnx
import pytest

from glbackend import InferenceSession
from tests.support.helpers import compute_relative_error, run_onnxruntime

pytestmark = pytest.mark.hub

PHONEME_IDS = [50, 83, 54, 156, 57, 135]  # "Hello"
STFT_OUTPUT = "/decoder/decoder/generator/STFT_output_0"
PHASE = "/decoder/decoder/generator/Where_1_output_0"


@pytest.fixture
def style(tmp_path):
    """The style vector of a real voice, from the kokoro-js package. With a synthetic one the output is unstable."""
    if not (npm := shutil.which("npm")):
        pytest.skip("npm is required to download a Kokoro voice")
    subprocess.run([npm, "pack", "--silent", "kokoro-js@1.2.1"], cwd=tmp_path, check=True, timeout=300)
    with tarfile.open(tmp_path / "kokoro-js-1.2.1.tgz") as archive:
        data = archive.extractfile("package/voices/af_heart.bin").read()
    return np.frombuffer(data, "<f4").reshape(-1, 1, 256)[len(PHONEME_IDS)]


def compute_spectrogram(waveform):
    frames = np.lib.stride_tricks.sliding_window_view(waveform[0], 512)[::128]
    return np.abs(np.fft.rfft(frames * np.hanning(512)))


def compute_spectrogram_error(actual, expected):
    return compute_relative_error(compute_spectrogram(actual), compute_spectrogram(expected))


def test_kokoro_matches_onnxruntime(unchecked_backend, style):
    from huggingface_hub import hf_hub_download

    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    graph = model.graph
    feeds = {"input_ids": np.array([[0, *PHONEME_IDS, 0]]), "style": style, "speed": np.float32([1.5])}
    (expected,) = run_onnxruntime(model, feeds)
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, [STFT_OUTPUT, PHASE]))
    waveform, stft, phase = InferenceSession(model, backend=unchecked_backend).run(None, feeds)

    # The phase of a nearly empty bin is rounding noise, and the vocoder reads it. On llvmpipe the error is 0.08;
    # a phase of -pi in the DC bin causes 0.38.
    error = compute_spectrogram_error(waveform, expected)
    print(f"spectrogram error {error:.4f}")
    assert error < 0.15

    np.testing.assert_allclose(phase, np.arctan2(stft[..., 1], stft[..., 0]).transpose(0, 2, 1), atol=1e-6)

    # With the same phase in both runs, the error on llvmpipe is 0.0001.
    graph.node.remove(next(node for node in graph.node if PHASE in node.output))
    graph.initializer.append(onnx.numpy_helper.from_array(phase, PHASE))
    error = compute_spectrogram_error(waveform, run_onnxruntime(model, feeds)[0])
    print(f"spectrogram error with the same phase {error:.4f}")
    assert error < 0.003
