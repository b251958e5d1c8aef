"""Times a model from its file to its first result, in new processes, with the driver's shader cache cold and warm.

python benchmarks/startup.py [MODEL]      a name from models.py, or an ONNX file whose dynamic sizes may be 1 and 224
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from models import MODELS, export_onnx
from timing import print_header, print_row

STAGES = ("imports", "context", "load", "first run")
_WIDTHS = (8, 20)


def time_stages(path: str) -> list[float]:
    timestamps = [time.perf_counter()]
    import numpy as np

    from glbackend import GLBackend, InferenceSession

    timestamps.append(time.perf_counter())
    backend = GLBackend()
    timestamps.append(time.perf_counter())
    session = InferenceSession(path, backend=backend)
    timestamps.append(time.perf_counter())
    feeds = {}
    for x in session.get_inputs():
        shape = [size if isinstance(size, int) else 224 if axis else 1 for axis, size in enumerate(x.shape)]
        feeds[x.name] = np.ones(shape, x.dtype)
    session.run(None, feeds)
    timestamps.append(time.perf_counter())
    return np.diff(timestamps).tolist()


def make_cache_variables(cache_directory: Path) -> dict[str, str]:
    """Return the environment variables that move the drivers' shader caches and the tuning file to a directory."""
    return dict.fromkeys(
        ["__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "GLBACKEND_CACHE"], str(cache_directory)
    )


def time_in_subprocess(path: Path, cache_directory: Path) -> list[float]:
    cache_directory.mkdir(exist_ok=True)
    command = [sys.executable, __file__, "--once", str(path)]
    environment = os.environ | make_cache_variables(cache_directory)
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="resnet50")
    parser.add_argument("--repeats", type=int, default=3, help="the number of runs for each median")
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.once:
        print(json.dumps(time_stages(arguments.model)))
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = (
            export_onnx(arguments.model, 1, Path(temporary_directory))
            if arguments.model in MODELS
            else Path(arguments.model)
        )
        print_header(["cache", *(f"{stage}, s" for stage in STAGES), "load to first result"], _WIDTHS)
        for state in ("cold", "warm"):  # the second pass reuses the cache directories of the first
            runs = [
                time_in_subprocess(path, Path(temporary_directory, str(index))) for index in range(arguments.repeats)
            ]
            medians = [statistics.median(seconds) for seconds in zip(*runs, strict=True)]
            print_row([state, *medians, statistics.median(sum(run[2:]) for run in runs)], _WIDTHS)


if __name__ == "__main__":
    main()
