"""`glbackend check`: compares a model's outputs with those of ONNX Runtime on the CPU."""

import bisect
import importlib
import os
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from glbackend.autotune.comparison import FLOAT16_TOLERANCE, compare_arrays
from glbackend.cli.console import Report, print_line, print_table, show_progress
from glbackend.cli.feeds import Feeds
from glbackend.cli.sessions import load_and_run_model, open_session
from glbackend.errors import UnsupportedError
from glbackend.onnx.probe import Probe
from glbackend.onnx.session import InferenceSession


def run_command(arguments: Namespace) -> Report:
    _import_onnxruntime()  # fails early if it is not installed
    if arguments.precision == "fp16":
        arguments.tolerance = arguments.tolerance or FLOAT16_TOLERANCE
    session, feeds, outputs, report = load_and_run_model(arguments)
    names = [output.name for output in session.get_outputs()]
    with show_progress("running ONNX Runtime"):
        expected = _run_reference(str(arguments.model), feeds)
    rows = [
        {"name": name, **compare_arrays(actual, reference, arguments.tolerance)._asdict()}
        for name, actual, reference in zip(names, outputs, expected, strict=True)
    ]
    report.update(outputs=rows, passed=all(row["matches"] for row in rows))
    if not report["passed"]:
        with show_progress("finding the first node that differs"):
            report["first_difference"] = _find_first_difference(session, feeds, arguments)
    return report


def _import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # a check sends nothing about the user's model anywhere
    return importlib.import_module("onnxruntime")


def _run_reference(model: str | bytes, feeds: Feeds) -> list[Any]:
    onnxruntime = _import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    try:
        return list(onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, feeds))
    except Exception as error:  # its errors share no other base class
        raise UnsupportedError(f"ONNX Runtime cannot run this model: {str(error).strip()}") from error


def _find_first_difference(session: InferenceSession, feeds: Feeds, arguments: Namespace) -> Report | None:
    probe = Probe(arguments.model)
    names = list(probe.producers)
    expected = dict(zip(names, _run_reference(probe.select_outputs(names).SerializeToString(), feeds), strict=True))

    def find_mismatch(outputs: Sequence[str]) -> Report | None:
        probe_session = open_session(probe.select_outputs(outputs), arguments, session.backend)
        for name, actual in zip(outputs, probe_session.run(None, feeds), strict=True):
            if not (comparison := compare_arrays(actual, expected[name], arguments.tolerance)).matches:
                return {**probe.producers[name]._asdict(), "name": name, **comparison._asdict()}
        return None

    if mismatch := find_mismatch(names):
        return {**mismatch, "only_when_fused": False}
    # Making every value an output prevented fusion. Bisect over prefixes of the graph, exposing only live values.
    node_indices = sorted({producer.position for producer in probe.producers.values()})
    index = bisect.bisect(
        node_indices, False, key=lambda node_index: find_mismatch(probe.get_live_values(node_index)) is not None
    )
    mismatch = find_mismatch(probe.get_live_values(node_indices[index])) if index < len(node_indices) else None
    return mismatch and {**mismatch, "only_when_fused": True}


def print_report(report: Report) -> None:
    rows = [
        (row["name"], "ok" if row["matches"] else "DIFFERS", f"{row['error']:.2e}", row["detail"])
        for row in report["outputs"]
    ]
    print_table(["output", "result", ">error", ""], rows)
    if report["passed"]:
        print_line(f"All outputs on {report['device']} match ONNX Runtime's.")
    elif first := report["first_difference"]:
        fusion_text = " once it is fused with earlier nodes" if first["only_when_fused"] else ""
        print_line(
            f"The first node that differs{fusion_text} is {first['op']} {first['node']!r} (index {first['position']})."
        )
        print_line(f"Its output {first['name']!r} has an error of {first['error']:.2e}: {first['detail']}.")
    else:
        print_line("No node differed when the model was run again.")
