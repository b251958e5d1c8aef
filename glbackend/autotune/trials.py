"""Times runs of a whole model under given configurations. A layer timed alone would find its weights in the cache."""

import contextlib
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from glbackend.backend import GLBackend
from glbackend.compiler.node_lowering import NodeLowering
from glbackend.executor.executor import Executor
from glbackend.gl.dispatch import Dispatch
from glbackend.ir.copy import copy_graph
from glbackend.ir.graph import Graph, TensorData, Value
from glbackend.onnx.session import InferenceSession
from glbackend.ops.registry import MAX_HOST_ELEMENTS
from glbackend.runtime.memory_planner import Arena
from glbackend.shader.tuning import Tuning

type Configs = Mapping[str, str]  # the serialised candidate of each choice that overrides its default, by name
type SearchSpaces = dict[str, list[str]]  # the serialised candidates of each choice, by name

_MIN_SAMPLE_COUNT = 3
_GPU_RUNS_PER_SAMPLE = 3
_WARM_UP_SECONDS = 0.3  # an idle GPU needs about this much steady load to reach its full clock rate


@contextlib.contextmanager
def override_configs(backend: GLBackend, configs: Configs) -> Iterator[SearchSpaces]:
    """Plan with `configs` instead of the tuning file's. Yields the search spaces of the choices made in the block."""
    with backend.context:
        previous_tuning, backend.tuning = backend.tuning, Tuning(configs, record_search_spaces=True)
        try:
            assert backend.tuning.search_spaces is not None
            yield backend.tuning.search_spaces
        finally:
            backend.tuning = previous_tuning


class TuningModel:
    """A copy of a compiled graph, with its feeds. Nodes get unique labels, so that a dispatch identifies its node."""

    def __init__(self, backend: GLBackend, graph: Graph, feeds: Sequence[TensorData]) -> None:
        self.backend, self.arena = backend, Arena(backend.pool)
        self.graph = copy_graph(graph)
        self.nodes = {f"\0{index}": node for index, node in enumerate(self.graph)}
        self.display_names = {label: node.name or node.op for label, node in self.nodes.items()}
        for label, node in self.nodes.items():
            node.name = label
        self.feeds = [backend.tensor(x) if x.size > MAX_HOST_ELEMENTS else x for x in feeds]

    def create_lowering(self) -> NodeLowering:
        """Return one with the model's default configurations, which runs every node on the device."""
        return NodeLowering(self.backend, max_host_elements=0, has_dynamic_shapes=self.graph.has_dynamic_shapes)

    def compute_values(self, values: Sequence[Value]) -> dict[Value, TensorData]:
        """Return the data of `values` from a run with the default configurations."""
        original_outputs, self.graph.outputs = self.graph.outputs, values
        try:
            with override_configs(self.backend, {}):
                return dict(zip(values, Executor(self.backend, self.graph).run(self.feeds), strict=True))
        finally:
            self.graph.outputs = original_outputs


class Trial:
    """A model under one set of configurations, with its timing samples."""

    def __init__(self, model: TuningModel, configs: Configs) -> None:
        self._model, self.configs = model, dict(configs)
        # Trials run one at a time, so they share one arena.
        self._executor = Executor(model.backend, model.graph, arena=model.arena)
        self._runs_per_sample = 1 if model.backend.device.software else _GPU_RUNS_PER_SAMPLE
        self._node_samples: defaultdict[str, list[float]] = defaultdict(list)
        self._run_samples: list[float] = []

    def submit_run(self) -> None:
        """Submit one run without waiting. The first call also plans it."""
        with override_configs(self._model.backend, self.configs):
            self._executor.run(self._model.feeds)

    def profile_run(self, by_node: bool) -> list[tuple[Dispatch, float]]:
        """Run once, and return the timings of `GLBackend.profile`."""
        with self._model.backend.profile(by_node=by_node) as timings:
            self.submit_run()
        return timings

    def sample_node_times(self) -> None:
        """Record one sample of each node's device time."""
        # Untimed runs bring the caches and the clock rate to their steady state, and let the host run ahead of the GPU.
        for _ in range(self._runs_per_sample - 1):
            self.submit_run()
        seconds_by_label: defaultdict[str, float] = defaultdict(float)
        for dispatch, seconds in self.profile_run(by_node=True):
            seconds_by_label[dispatch.label] += seconds
        for label, seconds in seconds_by_label.items():
            self._node_samples[label].append(seconds)

    def sample_run_time(self) -> None:
        """Record one sample of a whole run's wall-clock time."""
        backend = self._model.backend
        with backend.context:
            backend.finish()
            start_time = time.perf_counter()
            for _ in range(self._runs_per_sample):
                self.submit_run()
            backend.finish()
            self._run_samples.append((time.perf_counter() - start_time) / self._runs_per_sample)

    def get_node_seconds(self, labels: Sequence[str]) -> float:
        """Return the estimated total time of the nodes with `labels`."""
        return sum(_estimate_seconds(self._node_samples[label]) for label in labels)

    def get_run_seconds(self) -> float:
        """Return the estimated time of a whole run."""
        return _estimate_seconds(self._run_samples)


def sample_interleaved(trials: Sequence[Trial], seconds: float, sample_trial: Callable[[Trial], None]) -> None:
    """Sample `trials` round-robin for `seconds`, so that a change of clock rate or load affects all equally."""
    deadline, sample_count = time.perf_counter() + seconds, 0
    while sample_count < _MIN_SAMPLE_COUNT or time.perf_counter() < deadline:
        for trial in trials:
            sample_trial(trial)
        sample_count += 1


def warm_up_device(session: InferenceSession, feeds: Mapping[str, Any]) -> None:
    """Run `session` until a GPU has reached its full clock rate."""
    deadline = time.perf_counter() + (0 if session.backend.device.software else _WARM_UP_SECONDS)
    while time.perf_counter() < deadline:
        session.run(None, feeds)


def _estimate_seconds(samples: Sequence[float]) -> float:
    """Return the lower quartile, since noise only adds time, or infinity if there are no samples."""
    return statistics.median_low(sorted(samples)[: (len(samples) + 1) // 2]) if samples else math.inf
