"""Semantic search with MiniLM: finds the lines whose meaning is closest to a question.

python examples/search.py ["question"] [--corpus FILE] [--int8]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tokenizers import Tokenizer

from glbackend import InferenceSession

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
BATCH_SIZE = 32
CORPUS = [
    "Knead the dough for ten minutes, then leave it to rise somewhere warm.",
    "A graphics card runs thousands of small programs side by side.",
    "The night train to Vienna leaves from platform nine.",
    "Tomatoes need full sun and a deep watering twice a week.",
    "Interest on the loan is charged monthly, at a fixed rate.",
    "An octopus has three hearts and can change the colour of its skin.",
    "Patch the inner tube, pump up the tyre, and refit the wheel.",
    "The orchestra tunes to the oboe before the conductor walks in.",
    "Drink plenty of water and rest until the fever has passed.",
    "A solar eclipse happens when the Moon passes between us and the Sun.",
]


def get_model_path(int8: bool = False) -> str:
    return hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx" if int8 else "onnx/model.onnx")


def load_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


def tokenize_texts(tokenizer: Tokenizer, texts: list[str]) -> dict[str, np.ndarray]:
    """Return the model's feeds for a batch of `texts`."""
    encodings = tokenizer.encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(x, field) for x in encodings], np.int64) for name, field in fields.items()}


def embed_texts(session: InferenceSession, tokenizer: Tokenizer, texts: list[str]) -> np.ndarray:
    """Return an embedding for each text: the mean of its token embeddings, normalised to unit length."""
    sums = []
    for start in range(0, len(texts), BATCH_SIZE):
        feeds = tokenize_texts(tokenizer, texts[start : start + BATCH_SIZE])
        (token_embeddings,) = session.run(None, feeds)
        sums.append((token_embeddings * feeds["attention_mask"][..., None]).sum(axis=1))
    embeddings = np.concatenate(sums)
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question", nargs="?", default="How do I fix a flat on my bike?")
    parser.add_argument("--corpus", type=Path, help="a UTF-8 text file with one passage on each line")
    parser.add_argument("--int8", action="store_true", help="use the quantised model")
    arguments = parser.parse_args(argv)
    try:
        lines = arguments.corpus.read_text("utf-8-sig").splitlines() if arguments.corpus else CORPUS
    except OSError as error:
        parser.error(str(error))
    except UnicodeDecodeError as error:
        parser.error(f"{arguments.corpus} is not UTF-8 ({error.reason} at byte {error.start}); save it as UTF-8")
    if not (passages := [line for line in lines if line.strip()]):
        parser.error(f"{arguments.corpus} has no text")

    session, tokenizer = InferenceSession(get_model_path(arguments.int8)), load_tokenizer()
    embeddings = embed_texts(session, tokenizer, passages)
    embed_texts(session, tokenizer, [arguments.question])  # compiles the kernels for a single short text
    start_time = time.perf_counter()
    scores = embeddings @ embed_texts(session, tokenizer, [arguments.question])[0]
    milliseconds = 1000 * (time.perf_counter() - start_time)

    table = Table("Similarity", "Passage", title=Text(arguments.question))
    table.caption = f"{milliseconds:.1f} ms on {session.backend.device.name}"
    for index in np.argsort(-scores)[:3]:
        table.add_row(f"{scores[index]:.3f}", Text(passages[index]))
    Console().print(table)


if __name__ == "__main__":
    main()
