"""The models that compare.py times, with random weights, and their files for each runtime."""

import subprocess
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Model(NamedTuple):
    build: Callable[[], Any]
    shape: tuple[int, ...]  # of one input, without the batch
    takes_tokens: bool = False


def _define_torchvision_model(name: str, size: tuple[int, int] = (224, 224)) -> Model:
    def build() -> Any:
        import torchvision

        return torchvision.models.get_model(name)

    return Model(build, (3, *size))


def _define_custom_model(name: str, *shape: int) -> Model:
    def build() -> Any:
        import networks

        return getattr(networks, name)()

    return Model(build, shape)


def _build_vit() -> Any:
    import timm

    return timm.create_model("vit_small_patch16_224")


def _build_minilm() -> Any:
    import torch
    import transformers

    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)

        def forward(self, token_ids: torch.Tensor) -> Any:
            return self.bert(token_ids).last_hidden_state

    return Encoder()


MODELS = {
    "resnet18": _define_torchvision_model("resnet18"),
    "resnet50": _define_torchvision_model("resnet50"),
    "mobilenet_v2": _define_torchvision_model("mobilenet_v2"),
    "vit_small": Model(_build_vit, (3, 224, 224)),
    "minilm": Model(_build_minilm, (128,), takes_tokens=True),
    "efficientnet_b0": _define_torchvision_model("efficientnet_b0", (250, 190)),
    "convnext_tiny": _define_torchvision_model("convnext_tiny", (200, 264)),
    "regnet_y_800mf": _define_torchvision_model("regnet_y_800mf", (301, 211)),
    "unet": _define_custom_model("UNet", 3, 176, 208),
    "detector": _define_custom_model("Detector", 3, 416, 608),
    "super_resolution": _define_custom_model("SuperResolution", 3, 181, 243),
    "transcriber": _define_custom_model("Transcriber", 80, 301),
}


def build_torch_model(name: str) -> Any:
    """Build the model `name` with seeded random weights."""
    import torch

    torch.manual_seed(0)
    model = MODELS[name].build()
    # Without calibrated BatchNorm statistics, activations vanish and any output would pass the check.
    if norms := [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]:
        for norm in norms:
            norm.momentum = 1.0
        with torch.no_grad():
            model.train()(torch.randn(4, *MODELS[name].shape))
    return model.eval().requires_grad_(False)


def make_sample_input(name: str, batch: int) -> np.ndarray:
    model, rng = MODELS[name], np.random.default_rng(0)
    shape = (batch, *model.shape)
    return rng.integers(0, 30000, shape) if model.takes_tokens else rng.standard_normal(shape, np.float32)


def export_onnx(name: str, batch: int, model_directory: Path) -> Path:
    """Write model.onnx, model.pickle, the input, and the output in float64."""
    import cloudpickle
    import torch

    model, x = build_torch_model(name), torch.from_numpy(make_sample_input(name, batch))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model, (x,), model_directory / "model.onnx", input_names=["x"], opset_version=17, dynamo=False
        )
    torch.save(model, model_directory / "model.pickle", pickle_module=cloudpickle)
    np.save(model_directory / "input.npy", x.numpy())
    np.save(model_directory / "expected.npy", model.double()(x.double() if x.is_floating_point() else x).numpy())
    return model_directory / "model.onnx"


def export_ncnn(model_directory: Path) -> None:
    """Convert model.pickle to ncnn's format. A failure is reported later, in ncnn's row of the table."""
    import pnnx
    import torch

    x = np.load(model_directory / "input.npy")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = torch.load(model_directory / "model.pickle", weights_only=False)
        torch.jit.trace(model, torch.from_numpy(x)).save(model_directory / "model.pt")
    shape = str(list(x.shape)).replace(" ", "") + ("i64" if x.dtype == np.int64 else "")
    subprocess.run(
        [pnnx.EXEC_PATH, "model.pt", f"inputshape={shape}", "fp16=0"], cwd=model_directory, capture_output=True
    )
