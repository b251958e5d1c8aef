"""Compiles traces into executors, and shares one among all traces with the same structure and constants."""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from glbackend.compiler.pipeline import compile_graph
from glbackend.compiler.precision.float16 import Precision
from glbackend.core.lru_cache import LRUCache
from glbackend.core.tensor import Tensor
from glbackend.eager.constants import Constant, ConstantRegistry
from glbackend.eager.operands import convert_errors
from glbackend.eager.trace_graph import TraceStructure, build_graph, split_trace
from glbackend.eager.tracer import SpecDependency, Trace
from glbackend.executor.executor import Executor
from glbackend.runtime.runtime import Runtime

_MAX_EXECUTORS = 32


class CompiledTrace(NamedTuple):
    """The executor's inputs are the trace's, then `array_feeds`, then `size_feeds`."""

    executor: Executor
    array_feeds: list[Tensor]
    size_feeds: list[NDArray[Any]]


class ExecutorCache:
    """Use it inside the context scope, for traces that capture their arrays through `constant_registry`."""

    def __init__(self, backend: Runtime, precision: Precision) -> None:
        self._backend, self._precision = backend, precision
        self.constant_registry = ConstantRegistry()
        self._executors = LRUCache[Executor](_MAX_EXECUTORS)
        self._last_uploads: dict[Hashable, Tensor] = {}

    def compile_trace(self, trace: Trace) -> CompiledTrace:
        """Return the executor and the feeds for `trace`, which gives up its constants."""
        structure, constants, arrays, size_feeds = split_trace(trace, has_fixed_dtypes=self._precision == "fp16")
        trace.constants.clear()  # a traced Scalar keeps `trace` alive
        create_executor = functools.partial(self._create_executor, structure, constants)
        if trace.dependency is not SpecDependency.SIZES:  # the trace itself is shared
            return CompiledTrace(create_executor(), [], [])
        self.constant_registry.remove_freed_arrays()
        key = structure, *map(Constant.make_key, constants)
        executor = self._executors.get_or_create(key, create_executor)
        return CompiledTrace(executor, self._upload_arrays(arrays), size_feeds)

    def _create_executor(self, structure: TraceStructure, constants: list[Constant]) -> Executor:
        graph = build_graph(structure, [x.array.copy() if x.identity else x.array for x in constants])
        constants.clear()  # so that each array is freed once it is folded or uploaded
        # The passes read attributes that no operator has validated yet.
        convert_errors(compile_graph, "a call in the compiled function")(
            graph, self._backend, precision=self._precision
        )
        return Executor(self._backend, graph, static_inputs=graph.inputs[len(structure.inputs) :])

    def _upload_arrays(self, arrays: list[Constant]) -> list[Tensor]:
        """Return a tensor for each array. One that the previous trace also had is not uploaded again."""
        keys = list(map(Constant.make_key, arrays))
        self._last_uploads = {
            key: self._last_uploads[key] if key in self._last_uploads else self._backend.tensor(constant.array)
            for key, constant in dict(zip(keys, arrays, strict=True)).items()
        }
        return [self._last_uploads[key] for key in keys]
