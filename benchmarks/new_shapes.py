"""Times a new input shape against a repeated one and against ONNX Runtime WebGPU, and checks the outputs.

python benchmarks/new_shapes.py [CASE ...] [--directory DIR] [--runtimes NAME ...] [--warm-cache] [--json FILE]

Times are host array to host array. Each runtime runs each case in a new process with an empty shader cache. The first
pass runs every shape once, back to back. The second runs each shape of the last half twice and times the second run.
Both medians are over that half. The worst time excludes the first call, and no total includes loading the model.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from real_models import Feeds
from runtimes import GLBACKEND, create_webgpu_session
from shape_cases import CASES, FUNCTION_CASES, MODEL_CASES, FunctionCase, NumPyOps, Shape
from startup import make_cache_variables
from timing import print_header, print_row

Run = Callable[[Feeds], list[np.ndarray]]
CheckedOutputs = list[tuple[int, list[np.ndarray]]]  # a shape's index, and the outputs of one run at that shape

DEFAULT_CASES = [name for name in CASES if name != "yolo"]
CASE_GROUPS = {"models": [name for name in DEFAULT_CASES if name in MODEL_CASES], "functions": list(FUNCTION_CASES)}
WEBGPU_SETTINGS = {"WebGPU": {}, "WebGPU NCHW": {"preferredLayout": "NCHW"}}
GLBACKEND_TOLERANCE, WEBGPU_TOLERANCE = 1e-3, 1e-2  # relative L2 error
_TITLES = ("first call", "new", "repeated", "worst", "total", "after first")
_WIDTHS = (18, 23, 12)


@dataclass
class Result:
    load_seconds: float | None = None  # includes creating the device
    new_seconds: list[float] = field(default_factory=list)  # for every shape
    repeated_seconds: list[float] = field(default_factory=list)  # for the last half of the shapes
    program_counts: list[int] = field(default_factory=list)  # cumulative, after each new shape; 0 for WebGPU
    error: float | None = None
    failure: str = ""

    def summarize_milliseconds(self) -> dict[str, float]:
        first, *later = self.new_seconds
        new = statistics.median(self.new_seconds[-len(self.repeated_seconds) :])
        seconds = first, new, statistics.median(self.repeated_seconds), max(later), first + sum(later), sum(later)
        return {title: 1000 * value for title, value in zip(_TITLES, seconds, strict=True)}


def load_case(name: str, runtime: str, path: Path | None) -> tuple[Run, Callable[[], int], float]:
    """Return a function that runs the case, one that counts the compiled programs, and the model's load time."""
    if runtime != GLBACKEND:
        start = time.perf_counter()
        session = create_webgpu_session(path, **WEBGPU_SETTINGS[runtime])
        return lambda feeds: session.run(None, feeds), lambda: 0, time.perf_counter() - start

    import glbackend

    case, start = CASES[name], time.perf_counter()
    backend = glbackend.GLBackend()
    if isinstance(case, FunctionCase):
        weights = case.make_weights() if case.is_compiled else [backend.tensor(x) for x in case.make_weights()]

        def apply_function(x: glbackend.Tensor) -> glbackend.Tensor:
            return case.function(glbackend.functional, x, *weights)

        function = backend.compile(apply_function) if case.is_compiled else apply_function

        def run(feeds: Feeds) -> list[np.ndarray]:
            return [function(backend.tensor(feeds["x"])).numpy()]

    else:
        session = glbackend.InferenceSession(path, backend=backend)

        def run(feeds: Feeds) -> list[np.ndarray]:
            return session.run(None, feeds)

    return run, lambda: len(backend.programs), time.perf_counter() - start


def time_shapes(name: str, runtime: str, path: Path | None, shapes: list[Shape]) -> tuple[Result, CheckedOutputs]:
    """Run both passes in this process. Return the timings, and the outputs of the timed runs at a few shapes."""
    all_feeds = [CASES[name].make_feeds(shape) for shape in shapes]  # in advance: an idle GPU lowers its clock rate
    run, count_programs, load_seconds = load_case(name, runtime, path)
    result, checked_outputs = Result(load_seconds), []
    middle = len(shapes) // 2
    checked_indices = {0, middle, len(shapes) - 2, len(shapes) - 1}

    def time_run(index: int) -> float:
        start = time.perf_counter()
        outputs = run(all_feeds[index])
        seconds = time.perf_counter() - start
        if index in checked_indices:
            checked_outputs.append((index, outputs))
        return seconds

    for index in range(len(shapes)):
        result.new_seconds.append(time_run(index))
        result.program_counts.append(count_programs())
    for index in range(middle, len(shapes)):
        run(all_feeds[index])
        result.repeated_seconds.append(time_run(index))
    return result, checked_outputs


def time_in_subprocess(
    name: str, runtime: str, path: Path | None, shapes: list[Shape], warm_cache: bool
) -> tuple[Result, CheckedOutputs]:
    """Call `time_shapes` in a new process. With `warm_cache`, another process first fills the shader cache."""
    with tempfile.TemporaryDirectory() as cache_directory:
        variables = make_cache_variables(Path(cache_directory))
        try:
            for _ in range(2 if warm_cache else 1):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), set_variables, (variables,)) as pool:
                    measurement = pool.submit(time_shapes, name, runtime, path, shapes).result()
        except Exception as error:  # BrokenProcessPool if the runtime crashed
            return Result(failure=f"{type(error).__name__}: {error}".splitlines()[0][:200]), []
    return measurement


def set_variables(variables: dict[str, str]) -> None:
    os.environ.update(variables)


def load_reference(name: str, path: Path | None) -> Run:
    """Return a function that computes the expected outputs with NumPy or ONNX Runtime's CPU provider."""
    if isinstance(case := CASES[name], FunctionCase):
        return lambda feeds: [case.function(NumPyOps, feeds["x"].astype(np.float64), *case.make_weights())]

    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape:
        return float("inf")
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def measure_case(name: str, shapes: list[Shape], options: argparse.Namespace) -> dict[str, Result]:
    """Time the case in each runtime that supports it, and then check the outputs."""
    case, path, runtimes = CASES[name], None, [runtime for runtime in options.runtimes if runtime == GLBACKEND]
    if not isinstance(case, FunctionCase):
        path, runtimes = options.directory / f"{name}.onnx" if options.directory else case.get_path(), options.runtimes
    measurements = {x: time_in_subprocess(name, x, path, shapes, options.warm_cache) for x in runtimes}
    if indices := {index for _, checked_outputs in measurements.values() for index, _ in checked_outputs}:
        run_reference = load_reference(name, path)
        expected = {index: run_reference(case.make_feeds(shapes[index])) for index in indices}
    for runtime, (result, checked_outputs) in measurements.items():
        if not result.failure:
            errors = [
                compute_relative_error(*pair)
                for index, outputs in checked_outputs
                for pair in zip(outputs, expected[index], strict=True)
            ]
            result.error = float(np.max(errors))  # unlike `max`, propagates NaN
            if not result.error <= (GLBACKEND_TOLERANCE if runtime == GLBACKEND else WEBGPU_TOLERANCE):
                result.failure = "incorrect output"
    return {runtime: result for runtime, (result, _) in measurements.items()}


def print_results(name: str, results: dict[str, Result]) -> None:
    times = {runtime: result.summarize_milliseconds() for runtime, result in results.items() if result.new_seconds}
    for runtime, result in results.items():
        cells: list[object] = []
        if row := times.get(runtime):
            program_count = result.program_counts[-1] - result.program_counts[0] if runtime == GLBACKEND else ""
            cells = [f"{value:.3f}" if value < 1 else value for value in row.values()]
            cells += [row["new"] / row["repeated"], program_count, f"{result.error:.1e}"]
        print_row([name, runtime, *cells, *([f"FAILED: {result.failure}"] if result.failure else [])], _WIDTHS)
    if GLBACKEND in times and not results[GLBACKEND].failure:
        for runtime in WEBGPU_SETTINGS:
            if runtime in times and not results[runtime].failure:
                ratios = [times[runtime][title] / times[GLBACKEND][title] for title in _TITLES]
                print_row([name, f"{runtime} / {GLBACKEND}", *ratios, "", "", ""], _WIDTHS)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    case_names, runtime_names = ", ".join([*CASES, *CASE_GROUPS]), [GLBACKEND, *WEBGPU_SETTINGS]
    parser.add_argument("cases", nargs="*", default=DEFAULT_CASES, metavar="CASE", help=case_names)
    parser.add_argument("--directory", type=Path, help="the directory that contains bert.onnx, detector.onnx, etc.")
    parser.add_argument("--count", type=int, default=60, help="the number of shapes")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the random shapes")
    parser.add_argument("--runtimes", nargs="+", choices=runtime_names, default=runtime_names[:2])
    parser.add_argument("--warm-cache", action="store_true", help="fill the shader cache with the same shapes first")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every shape and timing to this file")
    options = parser.parse_args()
    options.cases = list(dict.fromkeys(name for x in options.cases for name in CASE_GROUPS.get(x, [x])))
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"unknown case {unknown[0]!r}; expected one of {case_names}")
    if options.count < 2:
        parser.error(f"--count must be at least 2, got {options.count}")
    if options.seed < 0:
        parser.error(f"--seed must not be negative, got {options.seed}")
    return options


def main() -> int:
    options, report, failed = parse_options(), {}, False
    print(f"Milliseconds for {options.count} shapes, {'warm' if options.warm_cache else 'cold'} shader cache\n")
    print_header(["case", "runtime", *_TITLES, "new/repeated", "new programs", "error"], _WIDTHS)
    for name in options.cases:
        shapes = CASES[name].sample_shapes(options.count, options.seed)
        results = measure_case(name, shapes, options)
        print_results(name, results)
        failed |= GLBACKEND in results and bool(results[GLBACKEND].failure)
        report[name] = {"shapes": shapes} | {runtime: asdict(result) for runtime, result in results.items()}
        if options.json:
            options.json.write_text(json.dumps(report))  # after each case, so that an interrupted run keeps its data
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
