"""The steps that commands share: creating a session, its first run, and timing its dispatches."""

import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

from glbackend.backend import GLBackend
from glbackend.cli.console import Report, show_progress
from glbackend.cli.feeds import Feeds, read_feeds
from glbackend.gl.dispatch import Dispatch
from glbackend.onnx.loading import ModelSource
from glbackend.onnx.options import GraphOptimizationLevel, SessionOptions
from glbackend.onnx.session import InferenceSession


class FirstRun(NamedTuple):
    session: InferenceSession
    feeds: Feeds
    outputs: list[Any]
    report: Report  # the entries that the commands' reports have in common


def open_session(model: ModelSource, arguments: Namespace, backend: GLBackend) -> InferenceSession:
    options = SessionOptions()
    if not arguments.optimize:
        options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    return InferenceSession(model, options, backend=backend, precision=arguments.precision)


def load_and_run_model(
    arguments: Namespace, before_run: Callable[[InferenceSession], object] = lambda session: None
) -> FirstRun:
    """Load the model and run it once, which compiles its shaders."""
    backend = GLBackend(arguments.device)
    start_time = time.perf_counter()
    with show_progress("loading the model"):
        session = open_session(arguments.model, arguments, backend)
    load_seconds = time.perf_counter() - start_time
    before_run(session)
    feeds = read_feeds(session, arguments)
    start_time = time.perf_counter()
    with show_progress("compiling and running"):
        outputs = session.run(None, feeds)
    report = {
        "device": backend.device.name,
        "feeds": [{"name": name, "dtype": x.dtype.name, "shape": x.shape} for name, x in feeds.items()],
        "load_seconds": load_seconds,
        "first_run_seconds": time.perf_counter() - start_time,
    }
    return FirstRun(session, feeds, outputs, report)


def time_dispatches(session: InferenceSession, feeds: Feeds, run_count: int) -> list[tuple[Dispatch, float]]:
    """Return each dispatch of a run, with its median time in seconds over `run_count` runs."""
    profiles = []
    for _ in range(run_count):
        with session.backend.profile() as timings:
            session.run(None, feeds)
        profiles.append(timings)
    # Random operators can change a model's control flow from run to run.
    kernels = [dispatch.kernel for dispatch, _ in profiles[-1]]
    matching_profiles = [timings for timings in profiles if [dispatch.kernel for dispatch, _ in timings] == kernels]
    return [
        (samples[-1][0], statistics.median(seconds for _, seconds in samples))
        for samples in zip(*matching_profiles, strict=True)
    ]


def describe_dispatch(dispatch: Dispatch) -> Report:
    return {
        "node": dispatch.label or "(layout)",
        "shader": dispatch.kernel.program.name,
        "groups": dispatch.group_count,
    }
