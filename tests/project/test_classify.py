"""examples/classify.py, and the pretrained ResNet-50 that it runs."""

import subprocess
import sys

import classify
import numpy as np
import onnx
import pytest
import resnet50
from PIL import Image

from glbackend import InferenceSession
from tests.support.helpers import assert_matches, run_onnxruntime


def test_load_image_converts_every_mode_to_upright_rgb(tmp_path):
    original = Image.open(classify.SAMPLE_IMAGE_PATH).convert("L")
    exif = Image.Exif()
    exif[0x0112] = 6  # EXIF orientation: rotate by 90°
    original.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "rotated.png", exif=exif)
    Image.fromarray(np.asarray(original).astype(np.uint16) * 257).save(tmp_path / "16_bit.png")
    original.convert("RGBA").save(tmp_path / "alpha.png")
    original.convert("P").save(tmp_path / "palette.png")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(classify.load_image(path), original.convert("RGB"))


@pytest.mark.hub
def test_resnet50_matches_onnxruntime(backend):
    path = resnet50.get_model_path()
    session, image = (
        InferenceSession(path, backend=backend),
        resnet50.preprocess_image(Image.open(classify.SAMPLE_IMAGE_PATH)),
    )
    for pixels in (image, np.concatenate([image[..., :150, 30:], image[..., 74:, :-30]])):
        feeds = {"pixel_values": pixels}
        assert_matches(session.run(None, feeds), run_onnxruntime(onnx.load(path), feeds), 1e-4)


@pytest.mark.hub
def test_classify_example_prints_the_expected_class(backend):
    lines = subprocess.run(
        [sys.executable, classify.__file__], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert lines[0].endswith("espresso")
    assert lines[5] == f"device:  {backend.device.name}"
    assert lines[6].startswith("latency: ")
