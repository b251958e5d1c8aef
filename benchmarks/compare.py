"""Times glbackend against other runtimes, host array to host array, checks every output, and prints the ratios.

python benchmarks/compare.py [MODEL[:BATCH] ...] [--wider] [--runtimes NAME ...] [--keep DIRECTORY]
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from models import MODELS, export_ncnn, export_onnx
from runtimes import GLBACKEND, RUNTIMES, Run
from timing import print_header, print_row

DEFAULT_CASES = ["resnet18", "resnet50", "resnet50:16", "mobilenet_v2", "vit_small", "minilm"]
WIDER_CASES = [
    "efficientnet_b0:3", "convnext_tiny", "regnet_y_800mf", "unet:3", "detector", "super_resolution", "transcriber:3",
]  # fmt: skip
ROUNDS = 2
WARM_UP_SECONDS, TIMED_SECONDS = 0.25, 0.1
_SPAWN = multiprocessing.get_context("spawn")
_WIDTHS = (16,)
_CRASHED = "crashed"


@dataclass
class Result:
    error: float = float("nan")
    seconds: list[float] = field(default_factory=list)
    clocks: list[int] = field(default_factory=list)
    failure: str = ""


def export_case(case: str, model_directory: Path, for_ncnn: bool) -> None:
    import torch

    torch.set_num_threads(2)  # several models are exported at once
    name, _, batch = case.partition(":")
    model_directory.mkdir(parents=True, exist_ok=True)
    export_onnx(name, int(batch or 1), model_directory)
    if for_ncnn and int(batch or 1) == 1 and not MODELS[name].takes_tokens:
        export_ncnn(model_directory)


def serve_requests(runtime: str, pipe: Connection) -> None:
    """Serve requests that name a model directory: the first returns the output's error, later ones the latency."""
    loaded: dict[Path, tuple[Run, np.ndarray]] = {}
    while model_directory := pipe.recv():
        try:
            if model_directory in loaded:
                pipe.send(measure_median_seconds(*loaded[model_directory]))
                continue
            x, expected = np.load(model_directory / "input.npy"), np.load(model_directory / "expected.npy")
            run = RUNTIMES[runtime].load(model_directory, x)
            run(np.flip(x, -1).copy())  # so that a stale result cannot pass
            pipe.send(float(np.linalg.norm(run(x).reshape(expected.shape) - expected) / np.linalg.norm(expected)))
            loaded[model_directory] = run, x
        except Exception as error:
            pipe.send(f"{type(error).__name__}: {error}".splitlines()[0][:100])


def measure_median_seconds(run: Run, x: np.ndarray) -> float:
    warm_up_end = time.perf_counter() + WARM_UP_SECONDS
    samples: list[float] = []
    while (start := time.perf_counter()) < warm_up_end + TIMED_SECONDS or len(samples) < 3:
        run(x)
        if start >= warm_up_end:
            samples.append(time.perf_counter() - start)
    return statistics.median(samples)


class Worker:
    """Runs one runtime on a subset of the models in a child process, since some runtimes crash on unsupported ones."""

    def __init__(self, runtime: str, model_directories: list[Path]) -> None:
        self.runtime, self.results = runtime, {model_directory: Result() for model_directory in model_directories}
        while not self._load_models():
            pass

    def _load_models(self) -> bool:
        """Start a process and load the models that have not failed. Return False if it crashed."""
        self._pipe, child_pipe = _SPAWN.Pipe()
        self.process = _SPAWN.Process(target=serve_requests, args=(self.runtime, child_pipe), daemon=True)
        self.process.start()
        child_pipe.close()
        for model_directory, result in self.results.items():
            if not result.failure:
                result.error = self._send_request(model_directory)
                if result.failure == _CRASHED:
                    return False
                if not result.failure and not result.error <= RUNTIMES[self.runtime].tolerance:
                    result.failure = f"incorrect output, relative error {result.error:.1e}"
        return True

    def _send_request(self, model_directory: Path) -> float:
        try:
            self._pipe.send(model_directory)
            response: Any = self._pipe.recv()
        except (EOFError, OSError):
            response = _CRASHED
        if isinstance(response, str):
            self.results[model_directory].failure = response
            return float("nan")
        return float(response)

    def time_model(self, model_directory: Path) -> None:
        if not (result := self.results[model_directory]).failure:
            result.seconds.append(self._send_request(model_directory))
            result.clocks += query_gpu_clock()


def query_gpu_clock() -> list[int]:
    """Return a list of the NVIDIA GPU's SM clock in MHz, or an empty list on other devices."""
    import pynvml

    try:
        pynvml.nvmlInit()
        return [pynvml.nvmlDeviceGetClockInfo(pynvml.nvmlDeviceGetHandleByIndex(0), pynvml.NVML_CLOCK_SM)]
    except pynvml.NVMLError:
        return []


def start_workers(model_directories: list[Path], runtimes: list[str]) -> list[Worker]:
    """Load every model in every runtime, with one or two processes per CPU core, before anything is timed."""
    shard_count = min(len(model_directories), max(1, 3 * (os.cpu_count() or 1) // (2 * len(runtimes))), 4)
    exclusive_runtimes = [runtime for runtime in runtimes if RUNTIMES[runtime].tunes_on_load]
    jobs = [
        (name, model_directories[shard_index::shard_count])
        for name in runtimes
        if name not in exclusive_runtimes
        for shard_index in range(shard_count)
    ]
    with ThreadPoolExecutor(len(jobs)) as threads:
        workers = list(threads.map(Worker, *zip(*jobs, strict=True)))
    return workers + [Worker(runtime, model_directories) for runtime in exclusive_runtimes]


def measure_model(model_directory: Path, workers: list[Worker]) -> dict[str, Result]:
    model_workers = [worker for worker in workers if model_directory in worker.results]
    for worker in model_workers * ROUNDS:
        worker.time_model(model_directory)
    return {worker.runtime: worker.results[model_directory] for worker in model_workers}


def print_report(case: str, results: dict[str, Result]) -> None:
    times = {name: min(result.seconds) for name, result in results.items() if not result.failure}
    glbackend_seconds = times.get(GLBACKEND, float("nan"))
    print(f"\n{case}\n")
    print_header(["runtime", "ms", "× glbackend's", "error", "clock, MHz"], _WIDTHS)
    for name, result in results.items():
        if result.failure:
            print_row([name, result.failure], _WIDTHS)
        else:
            clock = max(result.clocks, default="")
            print_row([name, times[name] * 1e3, times[name] / glbackend_seconds, f"{result.error:.1e}", clock], _WIDTHS)
    if portable := [seconds for name, seconds in times.items() if RUNTIMES[name].is_portable]:
        print(f"\n{min(portable) / glbackend_seconds:.2f} times as fast as the fastest portable runtime", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=DEFAULT_CASES, metavar="MODEL[:BATCH]", help=", ".join(MODELS))
    parser.add_argument("--wider", action="store_true", help=f"also {', '.join(WIDER_CASES)}")
    default_runtimes = [name for name, runtime in RUNTIMES.items() if not runtime.tunes_on_load]
    parser.add_argument(
        "--runtimes",
        nargs="+",
        choices=list(RUNTIMES),
        default=default_runtimes,
        metavar="NAME",
        help=", ".join(RUNTIMES),
    )
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="keep the exported models in this directory")
    arguments = parser.parse_args()
    cases = list(dict.fromkeys(arguments.cases + WIDER_CASES * arguments.wider))
    if unknown := [case for case in cases if case.partition(":")[0] not in MODELS]:
        parser.error(f"unknown model {unknown[0]!r}; expected one of {', '.join(MODELS)}")
    runtimes = list(dict.fromkeys([GLBACKEND, *arguments.runtimes]))
    for_ncnn = any(name.startswith("ncnn") for name in runtimes)
    failed = False
    with tempfile.TemporaryDirectory() as temporary_directory:
        print("Exporting the models…", flush=True)
        model_directories = [
            Path(arguments.keep or temporary_directory, case.replace(":", "_")).resolve() for case in cases
        ]
        with ProcessPoolExecutor(min(len(cases), os.cpu_count() or 1), _SPAWN) as pool:
            list(pool.map(export_case, cases, model_directories, [for_ncnn] * len(cases)))
        print("Loading the models…", flush=True)
        workers = start_workers(model_directories, runtimes)
        for case, model_directory in zip(cases, model_directories, strict=True):
            results = measure_model(model_directory, workers)
            print_report(case, results)
            failed |= bool(results[GLBACKEND].failure)
        for worker in workers:
            worker.process.kill()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
