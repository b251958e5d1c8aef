"""Continues a text with DistilGPT-2, one token at a time. The first run exports the model, which needs PyTorch.

python examples/generate.py ["prompt"] [--tokens 40] [--temperature 0.8] [--seed 0]
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterator

import exports
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from glbackend import InferenceSession

END_OF_TEXT = 50256
MAX_POSITIONS = 1024
TOP_K = 40  # sampling is restricted to this many most probable tokens


def load_tokenizer() -> Tokenizer:
    return Tokenizer.from_file(hf_hub_download(exports.DISTILGPT2_REPOSITORY, "tokenizer.json"))


def generate_tokens(
    session: InferenceSession, prompt: list[int], select_token: Callable[[np.ndarray], int]
) -> Iterator[int]:
    """Yield the tokens that follow `prompt`. Each run takes only the new tokens; the KV cache stays on the GPU."""
    past = {x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32) for x in session.get_inputs()[3:]}
    input_ids, past_length = prompt, 0
    while (total_length := past_length + len(input_ids)) <= MAX_POSITIONS:
        feeds = {
            "input_ids": [input_ids],
            "attention_mask": [[1] * total_length],
            "position_ids": [list(range(past_length, total_length))],
        }
        logits, *present = session.run(None, feeds | past, as_tensors=True)
        if (token := int(select_token(logits.numpy()[0, -1]))) == END_OF_TEXT:
            return
        yield token
        input_ids, past_length, past = [token], total_length, dict(zip(past, present, strict=True))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The old lighthouse keeper opened the door and")
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--temperature", type=float, default=0.8, help="0 selects greedy decoding")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(argv)
    tokenizer, rng = load_tokenizer(), np.random.default_rng(arguments.seed)
    prompt = tokenizer.encode(arguments.prompt).ids or [END_OF_TEXT]
    if len(prompt) > MAX_POSITIONS:
        parser.error(f"the prompt has {len(prompt)} tokens; the model's limit is {MAX_POSITIONS}")

    def sample_token(logits: np.ndarray) -> int:
        """Sample by the Gumbel-max method."""
        top_indices = np.argpartition(-logits, TOP_K)[:TOP_K]
        return top_indices[np.argmax(logits[top_indices] + arguments.temperature * rng.gumbel(size=TOP_K))]

    session, stream, timestamps = InferenceSession(exports.get_distilgpt2_path()), DecodeStream(), []
    print(arguments.prompt, end="", flush=True)
    for token in itertools.islice(generate_tokens(session, prompt, sample_token), max(0, arguments.tokens)):
        timestamps.append(time.perf_counter())
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()
    if len(timestamps) > 1:
        print(f"\n{1000 * statistics.median(np.diff(timestamps)):.1f} ms per token on {session.backend.device.name}")


if __name__ == "__main__":
    main()
