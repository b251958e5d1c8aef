import numpy as np
import pytest
from onnx import helper

from glbackend import InferenceSession, UnsupportedError
from tests.support.helpers import assert_matches, make_model, make_node, make_random_array, run_onnxruntime

SHAPES = {
    "x": (2, 5, 12), "skip": (2, 5, 12), "gamma": (12,), "beta": (12,), "bias": (12,),
    "rows": (5, 12), "matrix": (12, 12), "image": (1, 4, 6, 6), "kernel": (4, 4, 3, 3), "conv_bias": (4,),
    "qkv": (12, 36), "qkv_bias": (36,), "score_bias": (1, 3, 5, 5),
    "word_embedding": (9, 12), "position_embedding": (7, 12), "segment_embedding": (2, 12),
}  # fmt: skip
FLAGS = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
INTEGERS = {
    "ids": np.int32([[3, 8, 0, 1, 1], [2, 2, 7, 5, 4]]),
    "position_ids": np.int32([[4, 3, 2, 1, 0]]),
    "flags": FLAGS,
    "pairs": np.tril(np.ones((2, 5, 5), np.int32)),
    "spans": np.int32([3, 5, 1, 0]),
    "lengths": np.int32([3, 5]),
}
INPUT_NAMES = {"x", "skip", "rows", "image", *INTEGERS}


def make_model_and_feeds(rng, op, inputs, outputs, attributes):
    arrays = {**INTEGERS, **{name: make_random_array(rng, shape) / 2 for name, shape in SHAPES.items()}}
    names = [name for name in inputs.split() if name != "_"]
    feeds, constants = (
        {name: arrays[name] for name in names if (name in INPUT_NAMES) == is_input} for is_input in (True, False)
    )
    domain = "" if op == "SimplifiedLayerNormalization" else "com.microsoft"
    output_names = [name for name in outputs.split() if name != "_"]
    model = make_model([make_node(op, inputs, outputs, domain=domain, **attributes)], feeds, constants, output_names)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, feeds


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "attributes"),
    [
        ("Gelu", "x", "y", {}),
        ("BiasGelu", "x bias", "y", {}),
        ("FastGelu", "x bias", "y", {}),
        ("QuickGelu", "x", "y", {}),
        ("FusedMatMul", "x skip", "y", {"transB": 1, "alpha": 0.5}),
        ("FusedGemm", "rows matrix bias", "y", {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.3}),
        ("FusedConv", "image kernel", "y", {"activation": "Clip", "activation_params": [0.0, 0.5]}),
        ("FusedConv", "image kernel conv_bias image", "y", {"activation": "Relu", "pads": [1] * 4}),
        ("SimplifiedLayerNormalization", "x gamma", "y inverse", {"epsilon": 0.1}),
        ("SkipLayerNormalization", "x skip gamma beta bias", "y _ _ total", {"epsilon": 0.1}),
        ("SkipSimplifiedLayerNormalization", "x skip gamma", "y _ _ total", {"epsilon": 0.1}),
        (
            "EmbedLayerNormalization",
            "ids flags word_embedding position_embedding segment_embedding gamma beta flags",
            "y counts",
            {},
        ),
        (
            "EmbedLayerNormalization",
            "ids _ word_embedding position_embedding _ gamma beta _ position_ids",
            "y counts total",
            {},
        ),
        ("Attention", "x qkv qkv_bias", "y", {"num_heads": 3}),
        ("Attention", "x qkv qkv_bias lengths", "y", {"num_heads": 3, "scale": 0.3}),
        ("Attention", "x qkv qkv_bias flags _ score_bias", "y", {"num_heads": 3}),
        ("Attention", "x qkv qkv_bias pairs", "y", {"num_heads": 3, "qkv_hidden_sizes": [6, 6, 24]}),
    ],
)
def test_fused_operator_matches_onnxruntime(backend, rng, op, inputs, outputs, attributes):
    model, feeds = make_model_and_feeds(rng, op, inputs, outputs, attributes)
    assert_matches(InferenceSession(model, backend=backend).run(None, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "reason"),
    [
        ("Attention", "x qkv", {"num_heads": 3, "unidirectional": 1}, "unidirectional"),
        ("Attention", "x qkv _ _ skip", {"num_heads": 3}, "past keys"),
        ("Attention", "x qkv _ spans", {"num_heads": 3}, "mask of shape"),
        ("FusedMatMul", "x skip", {"transBatchA": 1}, "transposed batches"),
        ("FusedConv", "image kernel", {"activation": "Unheard"}, "Unheard"),
    ],
)
def test_fused_operator_rejects_unsupported_forms(backend, rng, op, inputs, attributes, reason):
    model, feeds = make_model_and_feeds(rng, op, inputs, "y", attributes)
    with pytest.raises(UnsupportedError, match=reason):
        InferenceSession(model, backend=backend).run(None, feeds)
