"""Times published models against ONNX Runtime WebGPU, as their clients run them, and checks the outputs.

python benchmarks/real_models.py [ocr whisper piper gpt2] [--directory DIR]

Every timed sentence of Piper and every timed token of DistilGPT-2 has a new shape, so the times include planning.
"""

import argparse
import importlib.util
import itertools
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from timing import print_header, print_row

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))

Feeds = dict[str, Any]
Run = Callable[[Feeds], np.ndarray]  # returns the first output; the others are the next run's KV cache

ROUNDS, WARM_UP_SECONDS = 2, 0.3
PROMPT_TOKENS = 16
_WIDTHS = (26, 10)
_SPAWN = multiprocessing.get_context("spawn")


def find_ocr_model(stage: str = "det") -> Path:
    """Return the path of the PP-OCR model in the rapidocr package. `stage` is "det" or "rec"."""
    return next(Path(importlib.util.find_spec("rapidocr").origin).with_name("models").glob(f"*_{stage}_*.onnx"))


def _download_piper_model() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"))


def _make_exporter(name: str) -> Callable[[], Path]:
    return lambda: getattr(importlib.import_module("exports"), name)()


def _generate_pages() -> Iterator[Feeds]:
    from PIL import Image, ImageDraw, ImageFont

    page, font = Image.new("RGB", (896, 1280), "ivory"), ImageFont.load_default(26)
    for line in range(30):
        text = f"Boat {line} leaves the north pier at {6 + line // 3}:{line % 3 * 20:02}, and bicycles travel free."
        ImageDraw.Draw(page).text((50, 40 + 40 * line), text, "black", font)
    x = np.asarray(page, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1
    return itertools.cycle([{"x": np.ascontiguousarray(view)} for view in (x, x[:, :, ::-1])])


def _generate_spectrograms() -> Iterator[Feeds]:
    arrays = np.random.default_rng(0).standard_normal((2, 1, 80, 3000), np.float32)
    return itertools.cycle([{"input_features": x} for x in arrays])


def _generate_sentences() -> Iterator[Feeds]:
    """20 to 119 phonemes with a blank after each, each length once. Noise is off, so outputs are deterministic."""
    rng = np.random.default_rng(0)
    for count in rng.permutation(np.arange(20, 120)):
        ids = np.zeros((1, 2 * count + 3), np.int64)
        ids[0, ::2] = [1, *rng.integers(14, 39, count), 2]
        yield {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], np.float32)}


def _generate_tokens() -> Iterator[Feeds]:
    rng, past_length = np.random.default_rng(0), 0
    for length in range(PROMPT_TOKENS, 1024):
        ids, positions = rng.integers(0, 50000, (1, length - past_length)), np.arange(past_length, length)[None]
        yield {"input_ids": ids, "attention_mask": np.ones((1, length), np.int64), "position_ids": positions}
        past_length = length


class Case(NamedTuple):
    title: str
    get_path: Callable[[], Path]
    generate_feeds: Callable[[], Iterator[Feeds]]
    checked_run_count: int  # the first runs, which also compile the shaders
    timed_run_count: int  # runs in each round
    tolerance: float = 1e-4
    has_static_shape: bool = False
    has_kv_cache: bool = False


CASES = {
    "ocr": Case("PP-OCR detection, 1280 × 896", find_ocr_model, _generate_pages, 2, 10, has_static_shape=True),
    "whisper": Case(
        "Whisper-tiny encoder",
        _make_exporter("get_whisper_encoder_path"),
        _generate_spectrograms,
        2,
        10,
        has_static_shape=True,
    ),
    "piper": Case("Piper, a sentence", _download_piper_model, _generate_sentences, 12, 8, tolerance=1e-3),
    "gpt2": Case(
        "DistilGPT-2, a token", _make_exporter("get_distilgpt2_path"), _generate_tokens, 32, 32, has_kv_cache=True
    ),
}


def make_empty_kv_cache(session: Any) -> Feeds:
    inputs = [x for x in session.get_inputs() if x.name.startswith("past")]
    return {x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32) for x in inputs}


def _wrap_with_host_cache(session: Any) -> Run:
    kv_cache = make_empty_kv_cache(session)

    def run(feeds: Feeds) -> np.ndarray:
        output, *present = session.run(None, feeds | kv_cache)
        kv_cache.update(zip(kv_cache, present, strict=True))
        return output

    return run


def _load_glbackend(path: Path) -> Run:
    from glbackend import InferenceSession

    return _wrap_with_host_cache(InferenceSession(path))


def _load_glbackend_with_device_cache(path: Path) -> Run:
    from glbackend import InferenceSession

    session = InferenceSession(path)
    kv_cache = make_empty_kv_cache(session)

    def run(feeds: Feeds) -> np.ndarray:
        output, *present = session.run(None, feeds | kv_cache, as_tensors=True)
        kv_cache.update(zip(kv_cache, present, strict=True))
        return output.numpy()

    return run


def _load_webgpu_with_device_cache(path: Path) -> Run:
    from runtimes import create_webgpu_session

    session = create_webgpu_session(path)
    kv_cache, names = make_empty_kv_cache(session), [y.name for y in session.get_outputs()]

    def run(feeds: Feeds) -> np.ndarray:
        binding = session.io_binding()
        for name, x in (feeds | kv_cache).items():
            (binding.bind_cpu_input if isinstance(x, np.ndarray) else binding.bind_ortvalue_input)(name, x)
        for name in names:
            binding.bind_output(name, "cpu" if name == names[0] else "webgpu")
        session.run_with_iobinding(binding)
        output, *present = binding.get_outputs()
        kv_cache.update(zip(kv_cache, present, strict=True))
        return output.numpy()

    return run


def _load_webgpu(path: Path, **settings: str) -> Run:
    from runtimes import create_webgpu_session

    return _wrap_with_host_cache(create_webgpu_session(path, **settings))


def _load_webgpu_captured(path: Path, case: Case, shape: tuple[int, ...]) -> Run:
    """Load the model with a static input shape, so that no shape arithmetic prevents graph capture."""
    import onnx
    from runtimes import create_webgpu_session, wrap_captured_session

    ((name, x),) = next(case.generate_feeds()).items()
    model = onnx.load(path)
    for size, value in zip(model.graph.input[0].type.tensor_type.shape.dim, x.shape, strict=True):
        size.dim_value = value
    run = wrap_captured_session(create_webgpu_session(model.SerializeToString(), enableGraphCapture="1"), x, shape)
    return lambda feeds: run(feeds[name])


def get_loaders(case: Case, shape: tuple[int, ...]) -> dict[str, Callable[[Path], Run]]:
    runtimes = {"glbackend": _load_glbackend, "WebGPU": _load_webgpu}
    if case.has_static_shape:
        runtimes["WebGPU, captured"] = lambda path: _load_webgpu_captured(path, case, shape)
    if not case.has_kv_cache:
        runtimes["WebGPU, NCHW"] = lambda path: _load_webgpu(path, preferredLayout="NCHW")
    else:
        runtimes["glbackend, KV cache on GPU"] = _load_glbackend_with_device_cache
        runtimes["WebGPU, KV cache on GPU"] = _load_webgpu_with_device_cache
    return runtimes


def compute_expected_outputs(case: Case, path: Path) -> list[np.ndarray]:
    import onnxruntime

    run, feeds = _wrap_with_host_cache(onnxruntime.InferenceSession(path)), case.generate_feeds()
    return [run(next(feeds)) for _ in range(case.checked_run_count)]


def serve_requests(name: str, runtime: str, path: Path, expected: list[np.ndarray], pipe: Connection) -> None:
    """Send the maximum relative error, and then one round's median seconds for each request."""
    case = CASES[name]
    try:
        run, feeds, errors = get_loaders(case, expected[0].shape)[runtime](path), case.generate_feeds(), []
        for reference in expected:
            y = run(next(feeds))
            errors.append(
                np.linalg.norm(y - reference) / np.linalg.norm(reference) if y.shape == reference.shape else np.inf
            )
        pipe.send(float(np.max(errors)))
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}".splitlines()[0][:160])
        return
    while pipe.recv():
        deadline, samples = time.perf_counter() + WARM_UP_SECONDS, []
        if case.has_kv_cache:
            for _ in range(case.timed_run_count):  # by count, so that all runtimes are timed on the same lengths
                run(next(feeds))
        else:
            warm_up_feeds = next(feeds)
            while time.perf_counter() < deadline:
                run(warm_up_feeds)
        for _ in range(case.timed_run_count):
            feed, start = next(feeds), time.perf_counter()
            run(feed)
            samples.append(time.perf_counter() - start)
        pipe.send(statistics.median(samples))


def measure_model(name: str, path: Path) -> bool:
    """Load all runtimes concurrently, time each, print the table, and return whether glbackend was correct."""
    case = CASES[name]
    expected = compute_expected_outputs(case, path)
    pipes, workers, errors, seconds = {}, [], {}, {}
    for runtime in get_loaders(case, expected[0].shape):
        pipes[runtime], child_pipe = _SPAWN.Pipe()
        workers.append(
            _SPAWN.Process(target=serve_requests, args=(name, runtime, path, expected, child_pipe), daemon=True)
        )
        workers[-1].start()
        child_pipe.close()
    for runtime, pipe in pipes.items():
        try:
            errors[runtime] = pipe.recv()
        except EOFError:
            errors[runtime] = "crashed"
    glbackend_runtimes = [runtime for runtime in pipes if runtime.startswith("glbackend")]
    tolerances = {runtime: case.tolerance if runtime in glbackend_runtimes else 1e-2 for runtime in pipes}
    correct_runtimes = [
        runtime for runtime, error in errors.items() if isinstance(error, float) and error <= tolerances[runtime]
    ]
    for runtime in correct_runtimes * ROUNDS:
        pipes[runtime].send(True)
        seconds[runtime] = min(pipes[runtime].recv(), seconds.get(runtime, np.inf))
    for worker in workers:
        worker.kill()
        worker.join()
    print(f"\n{case.title}\n")
    print_header(["runtime", "ms", "error"], _WIDTHS)
    for runtime, error in errors.items():
        error_text = error if isinstance(error, str) else f"{error:.1e}"
        print_row([runtime, seconds[runtime] * 1e3 if runtime in seconds else "failed", error_text], _WIDTHS)
    best = [
        min((seconds[x] for x in correct_runtimes if (x in glbackend_runtimes) == is_glbackend), default=np.nan)
        for is_glbackend in (True, False)
    ]
    print(f"\n{best[1] / best[0]:.2f} times as fast as the fastest WebGPU configuration", flush=True)
    return set(glbackend_runtimes) <= set(correct_runtimes)


def parse_model_paths(docstring: str) -> dict[str, Path]:
    parser = argparse.ArgumentParser(description=docstring.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="MODEL", help=", ".join(CASES))
    parser.add_argument("--directory", type=Path, help="the directory that contains ocr.onnx, whisper.onnx, etc.")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown model {unknown.pop()!r}; expected one of {', '.join(CASES)}")
    return {x: options.directory / f"{x}.onnx" if options.directory else CASES[x].get_path() for x in options.cases}


def main() -> int:
    passed = [measure_model(name, path) for name, path in parse_model_paths(__doc__).items()]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
