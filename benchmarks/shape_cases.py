"""The models and functions that new_shapes.py times, and their inputs of random shapes."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from models import build_torch_model
from real_models import Feeds, find_ocr_model

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    axis_sizes: Sequence[int | range]  # a range for each dynamic axis of the input

    def sample_shapes(self, shape_count: int, seed: int) -> list[Shape]:
        """Return `shape_count` distinct shapes, or all of them if there are fewer, in random order."""
        axes = [sizes if isinstance(sizes, range) else [sizes] for sizes in self.axis_sizes]
        size_counts = [len(sizes) for sizes in axes]
        indices = np.random.default_rng(seed).permutation(math.prod(size_counts))[:shape_count]
        return [
            tuple(sizes[k] for sizes, k in zip(axes, np.unravel_index(index, size_counts), strict=True))
            for index in indices
        ]


@dataclass(frozen=True)
class ModelCase(Case):
    """An ONNX model. All of its inputs have the same shape."""

    get_path: Callable[[], Path]
    input_name: str = "x"

    def make_feeds(self, shape: Shape) -> Feeds:
        rng = np.random.default_rng(shape)
        if self.input_name != "input_ids":
            return {self.input_name: rng.standard_normal(shape, np.float32)}
        ids = rng.integers(0, 30000, shape)
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


@dataclass(frozen=True)
class FunctionCase(Case):
    """A `function(ops, x, *weights)`, where `ops` is `glbackend.functional` or `NumPyOps`."""

    function: Callable[..., Any]
    weight_shapes: Sequence[Shape] = ()
    is_compiled: bool = False

    def make_feeds(self, shape: Shape) -> Feeds:
        return {"x": np.random.default_rng(shape).standard_normal(shape, np.float32)}

    def make_weights(self) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        fan_ins = [shape[0] if len(shape) == 2 else math.prod(shape[1:]) for shape in self.weight_shapes]
        return [
            rng.standard_normal(shape, np.float32) / math.sqrt(fan_in)
            for shape, fan_in in zip(self.weight_shapes, fan_ins, strict=True)
        ]


class NumPyOps:
    """Reference implementations of the functions of `glbackend.functional` that the cases call."""

    add, matmul, permute, sum = map(staticmethod, (np.add, np.matmul, np.transpose, np.sum))

    @staticmethod
    def relu(x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 0)

    @staticmethod
    def softmax(x: np.ndarray) -> np.ndarray:
        exponentials = np.exp(x - x.max(-1, keepdims=True))
        return exponentials / exponentials.sum(-1, keepdims=True)

    @staticmethod
    def conv(x: np.ndarray, weights: np.ndarray, stride: int = 1, padding: int = 0) -> np.ndarray:
        padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2:], (2, 3))
        return np.einsum("nchwij,ocij->nohw", windows[:, :, ::stride, ::stride], weights, optimize=True)


def _apply_attention_block(ops: Any, x: Any, *weights: Any) -> Any:
    query, key, value = (ops.matmul(x, projection) for projection in weights[:3])
    scores = ops.matmul(query, ops.permute(key, (0, 2, 1))) / math.sqrt(x.shape[-1])
    x = x + ops.matmul(ops.softmax(scores), value)
    return x + ops.matmul(ops.relu(ops.matmul(x, weights[3])), weights[4])


def _apply_multi_head_block(ops: Any, x: Any, *weights: Any) -> Any:
    """Causal attention with four heads. Its reshapes and its mask depend on the shape of `x`."""
    batch_size, length, width = x.shape
    query, key, value = (
        ops.permute(ops.matmul(x, projection).reshape(batch_size, length, 4, -1), (0, 2, 1, 3))
        for projection in weights[:3]
    )
    mask = np.triu(np.full((length, length), -np.inf, np.float32), 1)
    scores = ops.matmul(query, ops.permute(key, (0, 1, 3, 2))) / math.sqrt(width // 4) + mask
    heads = ops.permute(ops.matmul(ops.softmax(scores), value), (0, 2, 1, 3))
    return x + ops.matmul(heads.reshape(batch_size, length, width), weights[3])


def _apply_conv_net(ops: Any, x: Any, *weights: Any) -> Any:
    x = ops.relu(ops.conv(x, weights[0], stride=2, padding=1))
    x = ops.relu(ops.conv(x, weights[1], stride=2, padding=1))
    x = ops.relu(x + ops.conv(x, weights[2], padding=1))
    return ops.conv(x, weights[3])


def _build_model(name: str) -> Any:
    import torch
    import transformers

    torch.manual_seed(0)
    match name:
        case "wav2vec2":
            return transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config())
        case "bert":
            return transformers.BertModel(transformers.BertConfig())
        case "segformer":
            return transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=150))
        case _:
            return build_torch_model("detector")


def export_model(name: str, path: Path) -> None:
    """Export the model `name` to `path`, with seeded random weights and dynamic axes."""
    import torch

    case = MODEL_CASES[name]
    # A batch of 2, so that the tracer does not specialise on a size of 1.
    feeds = case.make_feeds(tuple(sizes[1] if isinstance(sizes, range) else sizes for sizes in case.axis_sizes))

    class PositionalModel(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = _build_model(name)

        def forward(self, *inputs: torch.Tensor) -> Any:
            output = self.model(**dict(zip(feeds, inputs, strict=True)))
            return output if isinstance(output, torch.Tensor) else output.to_tuple()

    axes = {0: "batch"} | {k: f"size_{k}" for k, sizes in enumerate(case.axis_sizes) if k and isinstance(sizes, range)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            PositionalModel().eval(),
            tuple(map(torch.from_numpy, feeds.values())),
            path,
            input_names=list(feeds),
            output_names=["y"],
            # The exporter infers a constant anchor count for YOLO's output unless that axis is named.
            dynamic_axes=dict.fromkeys(feeds, axes) | ({"y": {0: "batch", 2: "anchors"}} if name == "yolo" else {}),
            opset_version=17,
            dynamo=False,
        )


def _make_exporter(name: str) -> Callable[[], Path]:
    def get_path() -> Path:
        from exports import get_or_export_model  # in examples/, which real_models adds to sys.path

        return get_or_export_model(f"random-{name}", functools.partial(export_model, name))

    return get_path


_PAGE_SIZES = (1, 3, range(320, 1281, 32), range(320, 1281, 32))
_SEQUENCE_SIZES = (range(1, 5), range(8, 201), 256)
_IMAGE_SIDES = (range(32, 161), range(32, 161))

MODEL_CASES = {
    "wav2vec2": ModelCase((1, range(16000, 160001)), _make_exporter("wav2vec2"), "input_values"),
    "bert": ModelCase((range(1, 5), range(8, 201)), _make_exporter("bert"), "input_ids"),
    "segformer": ModelCase((1, 3, range(192, 737), range(192, 737)), _make_exporter("segformer"), "pixel_values"),
    "detector": ModelCase(_PAGE_SIZES, functools.partial(find_ocr_model, "det")),
    "recognizer": ModelCase((range(1, 7), 3, 48, range(64, 1025)), functools.partial(find_ocr_model, "rec")),
    "yolo": ModelCase(_PAGE_SIZES, _make_exporter("yolo")),
}
FUNCTION_CASES = {
    "compiled_attention": FunctionCase(
        _SEQUENCE_SIZES, _apply_attention_block, [*[(256, 256)] * 3, (256, 1024), (1024, 256)], is_compiled=True
    ),
    "compiled_multi_head": FunctionCase(_SEQUENCE_SIZES, _apply_multi_head_block, [(256, 256)] * 4, is_compiled=True),
    "compiled_conv_net": FunctionCase(
        (1, 3, *_IMAGE_SIDES),
        _apply_conv_net,
        [(16, 3, 3, 3), (32, 16, 3, 3), (32, 32, 3, 3), (8, 32, 1, 1)],
        is_compiled=True,
    ),
    "eager_add": FunctionCase(_SEQUENCE_SIZES, lambda ops, x, bias: ops.add(x, bias), [(256,)]),
    "eager_matmul": FunctionCase(_SEQUENCE_SIZES, lambda ops, x, weights: ops.matmul(x, weights), [(256, 256)]),
    "eager_softmax": FunctionCase((range(8, 201), range(8, 1025)), lambda ops, x: ops.softmax(x)),
    "eager_sum": FunctionCase(_SEQUENCE_SIZES, lambda ops, x: ops.sum(x, axis=1)),
    "eager_conv": FunctionCase(
        (1, 16, *_IMAGE_SIDES), lambda ops, x, weights: ops.conv(x, weights, padding=1), [(16, 16, 3, 3)]
    ),
    "eager_permute": FunctionCase(_SEQUENCE_SIZES, lambda ops, x: ops.permute(x, (0, 2, 1))),
    "eager_slice": FunctionCase(_SEQUENCE_SIZES, lambda ops, x: ops.relu(x[:, : x.shape[1] // 2])),
}
CASES: dict[str, ModelCase | FunctionCase] = MODEL_CASES | FUNCTION_CASES
