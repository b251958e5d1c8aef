"""`glbackend profile`: the device time of each dispatch."""

import json
from argparse import Namespace

from glbackend.autotune.trials import warm_up_device
from glbackend.cli.console import Report, print_line, print_table, show_progress
from glbackend.cli.files import validate_parent_directory
from glbackend.cli.sessions import describe_dispatch, load_and_run_model, time_dispatches


def run_command(arguments: Namespace) -> Report:
    if arguments.trace:
        validate_parent_directory(arguments.trace)
    session, feeds, _, report = load_and_run_model(arguments)
    with show_progress("profiling"):
        warm_up_device(session, feeds)
        timings = time_dispatches(session, feeds, arguments.runs)
    rows = []
    for dispatch, seconds in timings:
        nanoseconds = max(seconds * 1e9, 1)
        nbytes = sum(allocation.nbytes for allocation in set(dispatch.allocations))
        rates = {"gflops": dispatch.flops / nanoseconds or None, "gb_per_second": nbytes / nanoseconds}
        rows.append(
            {**describe_dispatch(dispatch), "us": seconds * 1e6, "flops": dispatch.flops, "bytes": nbytes, **rates}
        )
    if arguments.trace:
        arguments.trace.write_text(json.dumps(_make_trace(report["device"], rows)))
    return {**report, "total_us": sum(seconds for _, seconds in timings) * 1e6, "dispatches": rows}


def _make_trace(device: str, rows: list[Report]) -> Report:
    """Return the dispatches as consecutive events in Chrome's trace format."""
    events: list[Report] = [{"ph": "M", "name": "process_name", "pid": 1, "tid": 1, "args": {"name": device}}]
    timestamp_us = 0.0
    for row in rows:
        span = {"ts": timestamp_us, "dur": row["us"], "pid": 1, "tid": 1}
        events.append({"ph": "X", "name": row["node"], "cat": row["shader"], **span, "args": row})
        timestamp_us += row["us"]
    return {"traceEvents": events}


def print_report(report: Report) -> None:
    total_us = report["total_us"]
    print_table(
        [">us", ">share", ">GFLOP/s", ">GB/s", "shader", "node"],
        [
            (
                f"{row['us']:,.1f}",
                f"{row['us'] / (total_us or 1):.1%}",
                f"{row['gflops']:,.1f}" if row["gflops"] else "",
                f"{row['gb_per_second']:,.1f}",
                row["shader"].removesuffix(".comp"),
                row["node"],
            )
            for row in report["dispatches"]
        ],
    )
    print_line(f"{total_us / 1e3:.3f} ms in {len(report['dispatches'])} dispatches on {report['device']}")
