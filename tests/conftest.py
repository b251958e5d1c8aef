import dataclasses
import hashlib
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from glbackend import GLBackend
from glbackend.gl.programs import Program

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # otherwise importing ONNX Runtime sends telemetry
os.environ["GLBACKEND_CACHE"] = os.devnull  # no tuning file, so the default kernel configurations run
os.environ.setdefault("GLBACKEND_CHECKED", "1")
# On Mesa 22, importing Triton after a GL context exists crashes the process. PyTorch exports and runs without it.
sys.modules.setdefault("triton", None)
pytest.register_assert_rewrite("tests.support")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--keep-shaders", type=Path, metavar="DIRECTORY", help="save every shader variant that compiles")


def pytest_configure(config):
    if output_directory := config.getoption("--keep-shaders"):
        output_directory.mkdir(parents=True, exist_ok=True)
        wait, saved_digests = Program.wait, set()

        def wait_and_save(program):
            wait(program)
            if (digest := hashlib.sha256(program.source.encode()).hexdigest()[:12]) not in saved_digests:
                saved_digests.add(digest)
                name = "-".join(Path(program.name).with_suffix("").parts[-2:])
                (output_directory / f"{name}.{digest}.comp").write_text(program.source)

        Program.wait = wait_and_save


def pytest_terminal_summary(terminalreporter):
    """List, by file, the tests that `helpers.import_onnxruntime` skipped."""
    from tests.support.helpers import ONNXRUNTIME_SKIP_REASON  # must follow `register_assert_rewrite`

    reports = terminalreporter.stats.get("skipped", [])
    skip_counts = Counter(report.fspath for report in reports if ONNXRUNTIME_SKIP_REASON in report.longreprtext)
    if skip_counts:
        terminalreporter.section(f"{skip_counts.total()} skipped: {ONNXRUNTIME_SKIP_REASON}", yellow=True)
        for path, skip_count in sorted(skip_counts.items()):
            terminalreporter.line(f"{skip_count:5}  {path}")
        terminalreporter.line("Install Python 3.14 and rerun scripts/test to run them. -v lists each test.")


@pytest.fixture(scope="session")
def backend():
    """A backend on the default device, in validation mode."""
    with GLBackend() as backend:
        yield backend


@pytest.fixture(scope="session")
def unchecked_backend():
    """A backend on the default device, without validation mode."""
    with GLBackend(checked=False) as backend:
        yield backend


@pytest.fixture(scope="session")
def other_backend(backend):
    """The same device with `software` inverted, so that llvmpipe runs the GPU kernels and a GPU runs llvmpipe's."""
    with GLBackend(dataclasses.replace(backend.device, software=not backend.device.software)) as other:
        yield other


@pytest.fixture(scope="session", params=["software", "gpu"])
def any_backend(request, backend, other_backend):
    return backend if backend.device.software == (request.param == "software") else other_backend


@pytest.fixture(scope="session")
def gpu_backend(backend, other_backend):
    """A backend that selects the GPU kernels on any device."""
    return other_backend if backend.device.software else backend


@pytest.fixture(scope="session")
def small_backend(backend):
    """A backend with limits so low that small tensors need folded dispatch grids and views of large buffers."""
    limits = {"software": False, "max_groups": 7, "max_buffer_bytes": 4096, "max_buffers": 8, "max_images": 8}
    with GLBackend(dataclasses.replace(backend.device, **limits)) as small:
        yield small


@pytest.fixture
def rng():
    return np.random.default_rng(0)
