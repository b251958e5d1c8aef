"""Times a small and a large case of each operator family against ONNX Runtime WebGPU, and checks every output.

python benchmarks/families.py [NAME_SUBSTRING ...] [--sizes small large]
"""

import argparse
import functools
import math
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from family_cases import SIZES, Case
from runtimes import create_webgpu_session
from timing import Workload, print_header, print_row, time_interleaved

from glbackend import GLBackend, InferenceSession

TOLERANCE, WEBGPU_TOLERANCE = 1e-4, 1e-2  # relative L2 error against ONNX Runtime on the CPU
_WARM_UP_SECONDS = 0.3
_WARM_UP_INTERVAL_SECONDS = 1.0  # how long the clock rate stays high after a warm-up
_WIDTHS = (30, 10)
_COLUMNS = ["host", "WebGPU", "speedup", "on device", "functional", "WebGPU", "speedup"]


@functools.cache
def _get_webgpu_wait() -> Callable[[], object]:
    """Return a function that waits for all submitted WebGPU work, by reading back a tiny result."""
    case = Case("y = Neg(x)", {"x": (4,)})
    return functools.partial(create_webgpu_session(case.serialize_model()).run, None, case.make_arrays()[0])


def _check_result(result: Any, expected: np.ndarray, tolerance: float) -> None:
    error = np.linalg.norm(np.asarray(result) - expected) / np.linalg.norm(expected)
    if not error <= tolerance:
        raise ValueError(f"incorrect output: relative error {error:.1e} exceeds the tolerance {tolerance:.0e}")


def make_glbackend_workloads(backend: GLBackend, case: Case, expected: np.ndarray) -> dict[str, Workload]:
    feeds, constants = case.make_arrays()
    session = InferenceSession(case.serialize_model(), backend=backend)
    tensors = {name: backend.tensor(x) for name, x in feeds.items()}
    workloads = {
        "host": Workload(lambda: session.run(None, feeds)[0]),
        "device": Workload(lambda: session.run(None, tensors, as_tensors=True)[0], backend.finish),
    }
    if case.function:
        operands = [*tensors.values(), *map(backend.tensor, constants.values())]
        workloads["functional"] = Workload(functools.partial(case.function, *operands), backend.finish)
    for workload in workloads.values():
        _check_result(workload.submit(), expected, TOLERANCE)
    return workloads


def _make_captured_workload(case: Case, expected: np.ndarray) -> Workload:
    import onnxruntime as ort

    session = create_webgpu_session(case.serialize_model(), enableGraphCapture="1")
    binding, bound_values = session.io_binding(), []
    for name, x in case.make_arrays()[0].items():
        bound_values.append(session.create_ortvalue_from_shape_and_type(x.shape, x.dtype, "webgpu"))
        bound_values[-1].update_inplace(x)
        binding.bind_ortvalue_input(name, bound_values[-1])
    bound_values.append(session.create_ortvalue_from_shape_and_type(expected.shape, np.float32, "webgpu"))
    binding.bind_ortvalue_output("y", bound_values[-1])
    for _ in range(2):  # the first run captures
        session.run_with_iobinding(binding)
    _check_result(binding.copy_outputs_to_cpu()[0], expected, WEBGPU_TOLERANCE)
    options = ort.RunOptions()
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    return Workload(lambda bound_values=bound_values: session.run_with_iobinding(binding, options), _get_webgpu_wait())


def _make_host_workload(case: Case, expected: np.ndarray) -> Workload:
    run = functools.partial(create_webgpu_session(case.serialize_model()).run, None, case.make_arrays()[0])
    _check_result(run()[0], expected, WEBGPU_TOLERANCE)
    return Workload(run)


def make_webgpu_workloads(case: Case, expected: np.ndarray) -> dict[str, Workload]:
    """Return the WebGPU workloads whose results are correct. Graph capture fails if a node falls back to the CPU."""
    workloads = {}
    for name, make_workload in {"WebGPU host": _make_host_workload, "WebGPU device": _make_captured_workload}.items():
        try:
            workloads[name] = make_workload(case, expected)
        except Exception as error:
            print(f"{case.nodes[:24]}, {name}: {error!r:.160}", file=sys.stderr)
    return workloads


def make_workloads(backend: GLBackend, case: Case) -> dict[str, Workload]:
    import onnxruntime as ort

    (expected,) = ort.InferenceSession(case.serialize_model(), providers=["CPUExecutionProvider"]).run(
        None, case.make_arrays()[0]
    )
    return {**make_glbackend_workloads(backend, case, expected), **make_webgpu_workloads(case, expected)}


class WarmTimer:
    """Times workloads between GPU warm-ups. They are so host-bound that the clock rate would fall to a sixth."""

    def __init__(self, backend: GLBackend) -> None:
        self._backend, self._last_warm_up_time = backend, -math.inf
        self._matrix = backend.tensor(np.zeros((256, 256) if backend.device.software else (2048, 2048), np.float32))

    def time_workloads(self, workloads: dict[str, Workload]) -> dict[str, float]:
        if (start := time.perf_counter()) > self._last_warm_up_time + _WARM_UP_INTERVAL_SECONDS:
            while time.perf_counter() < start + _WARM_UP_SECONDS:
                for _ in range(8):
                    self._matrix @ self._matrix
                self._backend.finish()
            self._last_warm_up_time = time.perf_counter()
        return time_interleaved(workloads, rounds=3, batch_seconds=0.003, warm_up=False)


def print_times(name: str, seconds: dict[str, float]) -> None:
    microseconds = {
        key: 1e6 * seconds.get(key, math.nan)
        for key in ("host", "WebGPU host", "device", "functional", "WebGPU device")
    }
    host, webgpu_host, device, functional, webgpu_device = microseconds.values()
    cells = [host, webgpu_host, webgpu_host / host, device, functional, webgpu_device, webgpu_device / device]
    print_row([name, *("" if math.isnan(x) else f"{x:.1f}" if x < 100 else f"{x:.0f}" for x in cells)], _WIDTHS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[""], metavar="NAME_SUBSTRING")
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    arguments = parser.parse_args()
    with GLBackend() as backend:
        timer = WarmTimer(backend)
        print(f"Microseconds on {backend.device.name}\n")
        print_header(["operator", *_COLUMNS], _WIDTHS)
        for size in arguments.sizes:
            cases = {
                name: case
                for name, case in SIZES[size].items()
                if any(substring in name for substring in arguments.names)
            }
            for name, workloads in [(name, make_workloads(backend, case)) for name, case in cases.items()]:
                print_times(f"{name}, {size}", timer.time_workloads(workloads))
    return 0


if __name__ == "__main__":
    sys.exit(main())
