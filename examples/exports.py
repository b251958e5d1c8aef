"""Exports PyTorch models to ONNX files in the user's cache directory. Needs torch, transformers and onnxscript."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path

DISTILGPT2_REPOSITORY = "distilbert/distilgpt2"


def get_or_export_model(name: str, export_model: Callable[[Path], None]) -> Path:
    """Return a cached model's path, after calling `export_model` if it is missing. The cache is updated atomically."""
    model_directory = user_cache_path("glbackend", ensure_exists=True) / name
    if not model_directory.exists():
        with tempfile.TemporaryDirectory(dir=model_directory.parent) as temporary_directory:
            (staging_directory := Path(temporary_directory, name)).mkdir()
            export_model(staging_directory / "model.onnx")
            if not model_directory.exists():
                staging_directory.rename(model_directory)
    return model_directory / "model.onnx"


def get_distilgpt2_path() -> Path:
    """Return the path of DistilGPT-2.

    Inputs: input_ids, attention_mask, position_ids and past.0 to past.11. Outputs: logits and present.0 to present.11.
    """
    return get_or_export_model("distilgpt2", _export_distilgpt2)


def _export_distilgpt2(path: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    class ModelWithKVCache(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(DISTILGPT2_REPOSITORY)

        def forward(self, input_ids, attention_mask, position_ids, past):
            cache = DynamicCache()
            for layer in range(len(past) // 2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            output = self.model(
                input_ids, attention_mask=attention_mask, position_ids=position_ids, past_key_values=cache
            )
            return output.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    module = ModelWithKVCache().eval()
    config = module.model.config
    past = [torch.zeros(2, config.n_head, 5, config.n_embd // config.n_head) for _ in range(2 * config.n_layer)]
    ids, mask, positions = (torch.ones(2, length, dtype=torch.int64) for length in (3, 8, 3))
    token_axes = {0: "batch", 1: "sequence_length"}
    mask_axes = {0: "batch", 1: "total_length"}
    past_axes = {0: "batch", 2: "past_length"}
    torch.onnx.export(
        module,
        (ids, mask, positions, past),
        path,
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past.{index}" for index in range(len(past)))],
        output_names=["logits", *(f"present.{index}" for index in range(len(past)))],
        dynamic_shapes=(token_axes, mask_axes, token_axes, [past_axes] * len(past)),
        verbose=False,
    )


def get_whisper_encoder_path() -> Path:
    """Return the path of Whisper-tiny's encoder. Its input is input_features, of shape [batch, 80, 3000]."""
    return get_or_export_model("whisper-tiny-encoder", _export_whisper_encoder)


def _export_whisper_encoder(path: Path) -> None:
    import torch
    from transformers import AutoModel

    torch.onnx.export(
        AutoModel.from_pretrained("openai/whisper-tiny").encoder.eval(),
        (torch.zeros(2, 80, 3000),),
        path,
        input_names=["input_features"],
        output_names=["last_hidden_state"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    )
