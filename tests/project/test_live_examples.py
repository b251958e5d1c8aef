import importlib
import os
import subprocess
import sys
from pathlib import Path

import moderngl
import numpy as np
import onnx
import pytest

from tests.support.application import open_application, run_with_display
from tests.support.helpers import make_model, make_node, run_onnxruntime

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}
BAR_GREEN = (26, 140, 64)
# The top class is 0 for red, 1 for green and 2 for blue.
WEIGHTS = np.array([[3, 0, 0, 1, 0.5, -1], [0, 3, 0, 1, 0, -1], [0, 0, 3, 0, 0.5, -1]], np.float32)

for package in ("PIL", "huggingface_hub", "platformdirs", "safetensors"):
    pytest.importorskip(package)
Image = importlib.import_module("PIL.Image")
live = importlib.import_module("live")


@pytest.fixture
def colour_model(tmp_path):
    nodes = [make_node("GlobalAveragePool", "x", "p"), make_node("Flatten", "p", "f"), make_node("MatMul", "f w")]
    onnx.save(make_model(nodes, {"x": np.zeros((1, 3, 1, 1), np.float32)}, {"w": WEIGHTS}), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def forbid_transfers(patch, backend):
    """Make every host-device transfer function of moderngl and glbackend raise."""

    def fail_transfer(*arguments, **keywords):
        raise AssertionError("unexpected transfer between the host and the device")

    for resource_type in (moderngl.Texture, moderngl.Buffer, moderngl.Framebuffer):
        for name in dir(resource_type):
            if name.startswith(("read", "write")):
                patch.setattr(resource_type, name, fail_transfer)
    for name in ("texture", "buffer"):
        patch.setattr(moderngl.Context, name, fail_transfer)
    for name in ("upload", "download"):
        patch.setattr(backend.transfers, name, fail_transfer)
    for name in ("MapBufferRange", "TexSubImage2D", "ClientWaitSync"):
        patch.setattr(backend.context.gl, name, fail_transfer)


def test_live_view_makes_no_host_transfers(backend, colour_model, monkeypatch):
    monkeypatch.setenv("GLBACKEND_CHECKED", "0")  # the validation mode downloads its error reports
    with open_application(backend.device.index) as app:
        view = live.LiveView(app.context, colour_model, list("rgbycw"), Image.new("RGB", (8, 8), "red"))
        screen = app.context.simple_framebuffer(live.FRAME_SIZE)
        for _ in range(2):  # these compile and allocate
            view.draw(0, screen)
        for expected_class, colour in ((2, "blue"), (1, "lime"), (0, "red")):
            view.photo.write(Image.new("RGB", (8, 8), colour).tobytes())
            view.photo.build_mipmaps()
            with monkeypatch.context() as patch:
                forbid_transfers(patch, view.backend)
                view.draw(0.1 * expected_class, screen)

            frame = Image.frombytes("RGBA", live.FRAME_SIZE, view.frame.read()).convert("RGB")
            crop = np.asarray(frame.resize((518, 291), Image.BILINEAR))[::-1][33:257, 147:371] / 255
            x = ((crop - live.resnet50.MEAN) / live.resnet50.STD).transpose(2, 0, 1)[None].astype(np.float32)
            exp_logits = np.exp(run_onnxruntime(onnx.load(colour_model), {"x": x})[0][0])
            assert np.frombuffer(view.classes.read(), np.int32)[0] == expected_class
            max_probability = exp_logits.max() / exp_logits.sum()
            assert np.frombuffer(view.probabilities.read(), np.float32)[0] == pytest.approx(max_probability, abs=2e-3)
            first_bar = np.frombuffer(screen.read(), np.uint8).reshape(*live.FRAME_SIZE[::-1], 3)[-13].astype(int)
            assert (
                abs((np.abs(first_bar - BAR_GREEN).max(axis=1) <= 1).sum() - max_probability * live.LABEL_SIZE[0]) < 2
            )
        view.backend.close()


def test_windowed_and_headless_screenshots_match(colour_model, tmp_path):
    command = [sys.executable, ROOT / "examples/live.py", "--model", colour_model, "--frames", "2", "--screenshot"]
    result = run_with_display(*command, tmp_path / "window.png", env=ENVIRONMENT)
    assert result.returncode == 0, result.stderr
    subprocess.run([*command, tmp_path / "headless.png", "--headless"], env=ENVIRONMENT, check=True)
    window, headless = (np.asarray(Image.open(tmp_path / f"{name}.png"), int) for name in ("window", "headless"))
    assert np.abs(window[12, 12] - BAR_GREEN).max() <= 1
    assert np.abs(window - headless).mean() < 1


@pytest.mark.hub
def test_live_view_with_resnet50_predicts_espresso(backend):
    labels = live.resnet50.load_labels()
    with open_application(backend.device.index) as app:
        view = live.LiveView(
            app.context, live.resnet50.get_model_path(), labels, live.load_image(live.SAMPLE_IMAGE_PATH)
        )
        view.draw(0.6, app.context.simple_framebuffer(live.FRAME_SIZE))
        assert labels[np.frombuffer(view.classes.read(), np.int32)[0]] == "espresso"
        view.backend.close()


@pytest.mark.hub
def test_batch_ray_classifies_every_image(colour_model, tmp_path):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("needs Ray")
    expected = {}
    for index in range(40):
        path = tmp_path / f"{index}.png"
        Image.new("RGB", (20 + index, 30), ("red", "lime", "blue")[index % 3]).save(path)
        expected[str(path)] = str(index % 3)
    command = [sys.executable, ROOT / "examples/batch_ray.py", tmp_path, "--model", colour_model, "--actors", "2"]
    result = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert dict(line.split("\t") for line in result.stdout.splitlines() if line.startswith(str(tmp_path))) == expected
