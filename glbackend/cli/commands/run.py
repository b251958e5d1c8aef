"""`glbackend run`: runs a model once, and summarises its outputs."""

from argparse import Namespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glbackend.cli.console import Report, format_type, print_line
from glbackend.cli.files import validate_output_path, write_arrays
from glbackend.cli.sessions import load_and_run_model
from glbackend.onnx.session import InferenceSession

_MAX_JSON_VALUES, _MAX_PRINTED_VALUES, _TOP_K = 4096, 16, 5


def run_command(arguments: Namespace) -> Report:
    path = arguments.output

    def validate_path(session: InferenceSession) -> None:
        if path:
            validate_output_path(path, len(session.get_outputs()))

    session, _, outputs, report = load_and_run_model(arguments, before_run=validate_path)
    outputs_by_name = {output.name: array for output, array in zip(session.get_outputs(), outputs, strict=True)}
    if path:
        write_arrays(path, outputs_by_name)
    return {**report, "outputs": [_summarize_output(name, array) for name, array in outputs_by_name.items()]}


def _summarize_output(name: str, array: NDArray[Any]) -> Report:
    summary: Report = {"name": name, "dtype": array.dtype.name, "shape": array.shape}
    if array.size:
        with np.errstate(invalid="ignore"):
            summary.update(min=array.min().item(), mean=float(array.mean(dtype=np.float64)), max=array.max().item())
    if array.dtype.kind == "f" and array.size > _MAX_PRINTED_VALUES and array.size in array.shape:  # class scores
        scores = array.ravel()
        summary["top"] = [{"index": int(i), "value": float(scores[i])} for i in np.argsort(-scores)[:_TOP_K]]
    if array.size <= _MAX_JSON_VALUES:
        summary["values"] = array.tolist()
    return summary


def print_report(report: Report) -> None:
    for output in report["outputs"]:
        print_line(f"{output['name']}: {format_type(output)}")
        if np.prod(output["shape"]) <= _MAX_PRINTED_VALUES:
            for line in np.array2string(np.array(output["values"], output["dtype"]), precision=6).splitlines():
                print_line(f"  {line}")
        else:
            print_line("  " + "  ".join(f"{name} {output[name]:.6g}" for name in ("min", "mean", "max")))
        if "top" in output:
            print_line("  top " + "  ".join(f"[{entry['index']}] {entry['value']:.6g}" for entry in output["top"]))
