"""ONNX Runtime's session options and providers, so that code written for it runs unchanged."""

import enum
from typing import Any

PROVIDER = "OpenGLExecutionProvider"


def get_available_providers() -> list[str]:
    """Return `["OpenGLExecutionProvider"]`, the only provider."""
    return [PROVIDER]


class GraphOptimizationLevel(enum.IntEnum):
    """`ORT_DISABLE_ALL` runs each node by itself. All other levels run every pass."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """The values of `SessionOptions.execution_mode`, which has no effect."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """The options of an `InferenceSession`.

    Only `graph_optimization_level` has an effect. The other attributes configure ONNX Runtime's CPU threads, arenas
    and logs, and are accepted and ignored.
    """

    def __init__(self) -> None:
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.intra_op_num_threads = self.inter_op_num_threads = 0
        self.enable_cpu_mem_arena = self.enable_mem_pattern = self.enable_mem_reuse = True
        self.enable_profiling = self.use_deterministic_compute = False
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.optimized_model_filepath = ""
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Store `value` under `key`. No entry has an effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """Return the value that was stored under `key`, or raise `KeyError`."""
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Ignore `name` and `size`: plans are made for the sizes of each run."""

    add_free_dimension_override_by_denotation = add_free_dimension_override_by_name


def is_optimization_enabled(options: Any) -> bool:
    """`options` is a `SessionOptions` of glbackend or of ONNX Runtime."""
    return int(getattr(options, "graph_optimization_level", GraphOptimizationLevel.ORT_ENABLE_ALL)) != 0
