"""Builds an ONNX file from the weights of microsoft/resnet-50, without PyTorch, and preprocesses its input."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from platformdirs import user_cache_path
from safetensors.numpy import load_file

REPOSITORY = "microsoft/resnet-50"
IMAGE_SIZE, CROP_FRACTION = 224, 0.875
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BLOCKS_PER_STAGE = (3, 4, 6, 3)


def get_model_path() -> Path:
    """Return the path of the cached ONNX file. The first call downloads the weights and builds it."""
    path = user_cache_path("glbackend", ensure_exists=True) / "resnet-50.onnx"
    if not path.exists():
        temporary_path = path.with_suffix(f".{os.getpid()}.onnx")
        onnx.save(build_model(load_file(hf_hub_download(REPOSITORY, "model.safetensors"))), temporary_path)
        temporary_path.replace(path)
    return path


def load_labels() -> list[str]:
    """Return the ImageNet class names, by class index."""
    names = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_bytes())["id2label"]
    return [names[str(index)] for index in range(len(names))]


def preprocess_image(image: Image.Image) -> np.ndarray:
    """Return the normalised centre crop of an RGB image, with shape [1, 3, 224, 224]."""
    crop_size = min(image.size) * CROP_FRACTION
    left, top = (image.width - crop_size) / 2, (image.height - crop_size) / 2
    crop = image.resize(
        (IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC, box=(left, top, left + crop_size, top + crop_size)
    )
    pixels = (np.asarray(crop) / 255 - MEAN) / STD
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def build_model(weights: dict[str, np.ndarray]) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []

    def add_node(op: str, name: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def add_conv_layer(x: str, layer: str, stride: int = 1, relu: bool = True) -> str:
        weight_name = f"{layer}.convolution.weight"
        padding = weights[weight_name].shape[-1] // 2
        x = add_node("Conv", f"{layer}.conv", x, weight_name, strides=[stride] * 2, pads=[padding] * 4)
        norm_inputs = (f"{layer}.normalization.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        x = add_node("BatchNormalization", f"{layer}.norm", x, *norm_inputs)
        return add_node("Relu", f"{layer}.relu", x) if relu else x

    x = add_conv_layer("pixel_values", "resnet.embedder.embedder", stride=2)
    x = add_node("MaxPool", "resnet.embedder.pool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, block_count in enumerate(_BLOCKS_PER_STAGE):
        for index in range(block_count):
            block, stride = f"resnet.encoder.stages.{stage}.layers.{index}", 2 if stage and not index else 1
            branch = add_conv_layer(add_conv_layer(x, f"{block}.layer.0"), f"{block}.layer.1", stride)
            branch = add_conv_layer(branch, f"{block}.layer.2", relu=False)
            shortcut = x if index else add_conv_layer(x, f"{block}.shortcut", stride, relu=False)
            x = add_node("Relu", f"{block}.relu", add_node("Add", f"{block}.add", branch, shortcut))
    x = add_node("Flatten", "features", add_node("GlobalAveragePool", "resnet.pool", x))
    add_node("Gemm", "logits", x, "classifier.1.weight", "classifier.1.bias", transB=1)

    used_names = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "resnet-50",
        [helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, ["batch", 3, "height", "width"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if name in used_names],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
