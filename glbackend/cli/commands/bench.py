"""`glbackend bench`: host-to-host latency, and the throughput of sequential, pipelined and on-device runs."""

import time
from argparse import Namespace
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from glbackend.autotune.trials import warm_up_device
from glbackend.cli.console import Report, format_type, print_line, print_table, show_progress
from glbackend.cli.sessions import load_and_run_model
from glbackend.onnx.session import InferenceSession
from glbackend.ops.registry import MAX_HOST_ELEMENTS
from glbackend.runtime.pending import Pending

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_MIN_RUN_COUNT, _MAX_RUNS_IN_FLIGHT = 3, 3


def run_command(arguments: Namespace) -> Report:
    session, feeds, _, report = load_and_run_model(arguments)
    with show_progress("measuring latency"):
        if arguments.rate:  # warm up at this rate, since a GPU's clock adapts slowly to a lighter load
            _measure_latencies(session, feeds, arguments.seconds, arguments.rate)
        else:
            warm_up_device(session, feeds)
        latencies = _measure_latencies(session, feeds, arguments.seconds, arguments.rate)
    latency_ms = {name: 1e3 * float(np.percentile(latencies, percentile)) for name, percentile in _PERCENTILES.items()}
    report.update(runs=len(latencies), latency_ms=latency_ms)
    if arguments.rate:
        return {**report, "rate": arguments.rate}
    with show_progress("measuring throughput"):
        # Small feeds may determine shapes, and would have to be downloaded again.
        tensors = {name: session.backend.tensor(x) if x.size > MAX_HOST_ELEMENTS else x for name, x in feeds.items()}
        rates = {
            "one_by_one": len(latencies) / sum(latencies),
            "pipelined": _measure_throughput(session, feeds, False, arguments.seconds),
            "on_device": _measure_throughput(session, tensors, True, arguments.seconds),
        }
    return {**report, "runs_per_second": rates}


def _measure_latencies(
    session: InferenceSession, feeds: Mapping[str, Any], seconds: float, rate: float | None
) -> list[float]:
    latencies: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start_time := time.perf_counter()) < deadline or len(latencies) < _MIN_RUN_COUNT:
        session.run(None, feeds)
        latencies.append(time.perf_counter() - start_time)
        if rate:
            time.sleep(max(0, 1 / rate - latencies[-1]))
    return latencies


def _measure_throughput(session: InferenceSession, feeds: Mapping[str, Any], as_tensors: bool, seconds: float) -> float:
    session.submit(None, feeds, as_tensors=as_tensors).result()
    pending: deque[Pending] = deque()
    run_count, start_time = 0, time.perf_counter()
    while time.perf_counter() - start_time < seconds or run_count < _MIN_RUN_COUNT:
        pending.append(session.submit(None, feeds, as_tensors=as_tensors))
        run_count += 1
        if len(pending) == _MAX_RUNS_IN_FLIGHT:
            pending.popleft().result()
    pending[-1].result()
    return run_count / (time.perf_counter() - start_time)


def print_report(report: Report) -> None:
    print_line(f"{report['device']}; " + ", ".join(f"{feed['name']} {format_type(feed)}" for feed in report["feeds"]))
    print_line(f"load {report['load_seconds']:.2f} s, first run {report['first_run_seconds']:.2f} s")
    print_line()
    rate_text = f" at {report['rate']:g} per second" if "rate" in report else ""
    row = [f"host to host, {report['runs']} runs{rate_text}", *(f"{ms:.3f}" for ms in report["latency_ms"].values())]
    print_table(["latency in ms", *(f">{name}" for name in _PERCENTILES)], [row])
    if not rate_text:
        print_line()
        rates = report["runs_per_second"].items()
        print_table(["throughput", ">runs/s"], [(name.replace("_", " "), f"{rate:,.1f}") for name, rate in rates])
