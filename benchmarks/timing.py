"""Timing and table output shared by the benchmarks."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from glbackend import Execution, Tensor

_WARM_UP_SECONDS = 0.3  # an idle GPU needs about this much sustained load to reach its full clock rate
_IDLE_SECONDS = 0.2
_last_busy_time = 0.0


class Workload(NamedTuple):
    """`submit` starts one run. `wait` blocks until all runs complete, like `backend.finish`."""

    submit: Callable[[], object]
    wait: Callable[[], object] = lambda: None


def prepare_workload(execution: "Execution", inputs: list["Tensor"], outputs: list["Tensor"]) -> Workload:
    execution.onResize(inputs, outputs)
    return Workload(lambda: execution.onExecute(inputs, outputs), execution.backend.finish)


def _time_batch(workload: Workload, run_count: int) -> float:
    # An untimed run absorbs the GPU's context switch between CUDA and OpenGL, about 0.4 ms.
    workload.submit()
    workload.wait()
    start = time.perf_counter()
    for _ in range(run_count):
        workload.submit()
    workload.wait()
    return (time.perf_counter() - start) / run_count


def time_interleaved(
    workloads: Mapping[str, Workload], rounds: int = 5, batch_seconds: float = 0.005, warm_up: bool = True
) -> dict[str, float]:
    """Return each workload's seconds per run: the median of `rounds` interleaved batches of runs."""
    global _last_busy_time
    for workload in workloads.values():
        workload.submit()  # compiles
        workload.wait()
    if warm_up and time.perf_counter() - _last_busy_time > _IDLE_SECONDS:
        deadline = time.perf_counter() + _WARM_UP_SECONDS
        while time.perf_counter() < deadline:
            for workload in workloads.values():
                _time_batch(workload, 10)
    run_counts = {name: max(1, round(batch_seconds / _time_batch(workload, 3))) for name, workload in workloads.items()}
    samples = [
        {name: _time_batch(workload, run_counts[name]) for name, workload in workloads.items()} for _ in range(rounds)
    ]
    _last_busy_time = time.perf_counter()
    return {name: statistics.median(sample[name] for sample in samples) for name in workloads}


def print_row(cells: Sequence[object], widths: Sequence[int] = (44, 12)) -> None:
    """Print and flush a row of a Markdown table. The last of `widths` applies to all remaining columns."""
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    padded = [text.ljust(widths[min(index, len(widths) - 1)]) for index, text in enumerate(texts)]
    print("| " + " | ".join(padded) + " |", flush=True)


def print_header(titles: Sequence[str], widths: Sequence[int] = (44, 12)) -> None:
    print_row(titles, widths)
    print_row(["---"] * len(titles), widths)
