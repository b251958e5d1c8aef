"""The commands and their options."""

import argparse
import math
from pathlib import Path

from glbackend import __version__

_INPUT_HELP = (
    "a .npy or .npz file, an image, random, zeros, ones, or values such as 16000 or [0,1,0]. Without NAME=, an .npz "
    "file feeds the inputs that it names, and any other source the next input. Other inputs get random values"
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("glbackend", description="Run ONNX models on OpenGL compute shaders.")
    parser.add_argument("--version", action="version", version=f"glbackend {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, takes_model: bool = True) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        subparser.add_argument("--json", action="store_true", help="print the report as JSON")
        if takes_model:
            _add_model_options(subparser)
        return subparser

    add_command("devices", "list the devices and their limits", takes_model=False)
    run = add_command("run", "run a model once and summarise its outputs")
    run.add_argument("-o", "--output", type=Path, metavar="FILE", help="save the outputs as .npz, or one as .npy")
    add_command("inspect", "show a model's inputs, unsupported operators, fused plan and memory")
    bench = add_command("bench", "measure latency and throughput")
    bench.add_argument(
        "--seconds", type=_parse_positive_float, default=2.0, help="the duration of each measurement (default: 2)"
    )
    bench.add_argument("--rate", type=_parse_positive_float, help="measure only the latency, at RATE runs per second")
    profile = add_command("profile", "time each dispatch on the device")
    profile.add_argument(
        "--runs", type=_parse_positive_int, default=10, help="the number of runs to take the median of (default: 10)"
    )
    profile.add_argument("--trace", type=Path, metavar="FILE", help="write a trace for Perfetto")
    check = add_command("check", "compare with ONNX Runtime, and name the first node that differs")
    check.add_argument(
        "--tolerance",
        type=_parse_positive_float,
        help="the maximum relative L2 error (default: 1e-4, or 1e-2 with float16)",
    )
    tune = add_command("tune", "find the fastest kernels for a model on this device, and save them for later sessions")
    tune.add_argument(
        "--candidates",
        type=_parse_positive_int,
        default=12,
        help="the maximum number of candidates for each choice (default: 12)",
    )
    tune.add_argument(
        "--seconds",
        type=_parse_positive_float,
        default=2.0,
        help="the duration for which candidates are timed (default: 2)",
    )
    return parser


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="an ONNX file")
    parser.add_argument("--device", type=_parse_device, help="a device's index, or a substring of its name")
    parser.add_argument(
        "--no-optimize", dest="optimize", action="store_false", help="disable graph optimisations, such as fusion"
    )
    parser.add_argument(
        "--precision", choices=["fp32", "fp16"], default="fp32", help="fp16 stores weights and activations as float16"
    )
    inputs = parser.add_argument_group("inputs")
    inputs.add_argument("-i", "--input", action="append", default=[], metavar="[NAME=]SOURCE", help=_INPUT_HELP)
    inputs.add_argument(
        "--shape", action="append", default=[], metavar="[NAME=]SIZES", help="an input's shape, such as 1,3,224,224"
    )
    inputs.add_argument(
        "--dim",
        action="append",
        default=[],
        metavar="SYMBOL=SIZE",
        help="the size of a symbolic dimension, such as batch=16",
    )
    inputs.add_argument(
        "--seed", type=_parse_non_negative_int, default=0, help="the seed for random inputs (default: 0)"
    )
    images = parser.add_argument_group(
        "images", "Pixel values are scaled to [0, 1], and the model gets (value - mean) / std."
    )
    images.add_argument("--mean", type=_parse_floats, default=[0.0], help="one number, or one for each channel")
    images.add_argument("--std", type=_parse_floats, default=[1.0], help="one number, or one for each channel")
    images.add_argument(
        "--fit", choices=["stretch", "letterbox", "crop"], default="stretch", help="how to resize (default: stretch)"
    )
    images.add_argument("--bgr", action="store_true", help="use the channel order BGR instead of RGB")


def _parse_device(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _parse_floats(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected comma-separated numbers, not {text!r}") from None


def _parse_positive_float(text: str) -> float:
    values = _parse_floats(text)
    if len(values) > 1 or not 0 < values[0] < math.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, not {text!r}")
    return values[0]


def _parse_non_negative_int(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a non-negative integer, not {text!r}")
    return int(text)


def _parse_positive_int(text: str) -> int:
    _parse_positive_float(text)
    return _parse_non_negative_int(text)
