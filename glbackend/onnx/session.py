"""ONNX Runtime's interface on a GLBackend."""

import copy
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from glbackend.backend import GLBackend
from glbackend.compiler.control_flow.subgraphs import compile_graph_recursively
from glbackend.compiler.precision.float16 import Precision, validate_precision
from glbackend.compiler.support import check_supported
from glbackend.core.lru_cache import LRUCache
from glbackend.core.tensor import Tensor
from glbackend.default import default_backend
from glbackend.errors import InvalidArgumentError, UnsupportedError
from glbackend.executor.executor import Executor
from glbackend.executor.output_binding import download_outputs, make_owned_tensors, write_outputs
from glbackend.gl.context import in_context_scope
from glbackend.gl.memory import Allocation
from glbackend.ir.copy import copy_graph
from glbackend.ir.graph import Graph, TensorData
from glbackend.onnx.importer import import_model
from glbackend.onnx.loading import ModelSource, get_model_path, load_model
from glbackend.onnx.metadata import ModelMetadata, read_metadata
from glbackend.onnx.options import (
    PROVIDER,
    GraphOptimizationLevel,
    SessionOptions,
    get_available_providers,
    is_optimization_enabled,
)
from glbackend.onnx.overrides import override_initializers
from glbackend.onnx.signature import NodeArg, make_node_arg, validate_feeds
from glbackend.onnx.warm_up import InputShapes, generate_warm_up_feeds
from glbackend.runtime.device_errors import ErrorChecks, collect_checks
from glbackend.runtime.pending import Download, Pending
from glbackend.runtime.views import get_base

_MAX_OVERRIDE_EXECUTORS = 2  # each holds its own copy of the weights


class InferenceSession:
    """Loads and runs an ONNX model.

    Args:
        path_or_bytes: The model, as a path, bytes or a ModelProto.
        sess_options: A `SessionOptions` of glbackend or of ONNX Runtime.
        providers: Ignored, since libraries pass those of the CPU.
        provider_options: Ignored.
        backend: The backend to run on. Sessions without one share the default backend.
        precision: With "fp16", weights and activations are stored as float16 where that is safe. Arithmetic, inputs
            and outputs keep their dtypes.
        **ignored: ONNX Runtime's other keywords.

    Raises:
        InvalidArgumentError: The model cannot be read or is malformed, or `precision` is invalid.
        UnsupportedError: The model needs operators or data types that glbackend lacks. The message lists them.
        OutOfMemoryError: The weights do not fit in memory.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        *,
        backend: GLBackend | None = None,
        precision: Precision = "fp32",
        **ignored: Any,
    ) -> None:
        self._options = SessionOptions() if sess_options is None else sess_options
        self._optimize = is_optimization_enabled(self._options)
        self.precision = validate_precision(precision)
        self._path = get_model_path(path_or_bytes)
        model, raw_weights = load_model(path_or_bytes)
        graph = import_model(model, self._path, raw_weights)
        check_supported(graph)
        arguments = [make_node_arg(value) for value in model.graph.input]
        input_names = {value.name for value in graph.inputs}
        self._inputs = [argument for argument in arguments if argument.name in input_names]
        # Before version 4 every initializer had to be listed as an input, and ONNX Runtime takes those as constants.
        self._overridable = [x for x in arguments if x.name not in input_names and model.ir_version >= 4]
        self._outputs = [make_node_arg(value) for value in model.graph.output]
        self._output_indices = {output.name: index for index, output in enumerate(self._outputs)}
        self._metadata = read_metadata(model)
        del model, raw_weights
        # Initializers are folded and packed as constants, so feeding one needs the unoptimised graph and its weights.
        self._imported_graph = copy_graph(graph) if self._overridable else None
        self._override_executors = LRUCache[Executor](_MAX_OVERRIDE_EXECUTORS)
        self.backend = backend or default_backend()
        self.context = self.backend.context
        self.executor = self._create_executor(graph)

    def get_inputs(self) -> list[NodeArg]:
        """Return the declarations of the inputs that must be fed."""
        return copy.deepcopy(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """Return the declarations of the outputs."""
        return copy.deepcopy(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return the declarations of the inputs that have a stored value, and so need not be fed."""
        return copy.deepcopy(self._overridable)

    def get_modelmeta(self) -> ModelMetadata:
        """Return the model's metadata."""
        return copy.deepcopy(self._metadata)

    def get_session_options(self) -> Any:
        """Return the constructor's `sess_options`, or the default options."""
        return self._options

    def get_providers(self) -> list[str]:
        """Return `["OpenGLExecutionProvider"]`."""
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Return the provider's options: the device's name, under "device"."""
        return {PROVIDER: {"device": self.backend.device.name}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Ignore `providers` and `provider_options`, as the constructor does."""

    def disable_fallback(self) -> None:
        """Do nothing: a session never falls back to the CPU."""

    @in_context_scope
    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        as_tensors: bool = False,
        out: Mapping[str, Tensor] | None = None,
    ) -> list[Any]:
        """Run the model. Only a run that returns arrays waits for the device.

        Args:
            output_names: The outputs to return, or None for all of them.
            input_feed: An array or a tensor for each input, by name.
            run_options: Ignored.
            as_tensors: Whether the results are new tensors instead of new arrays.
            out: Tensors to write outputs into, by output name. Such a tensor may also be a feed, and is that
                output's result.

        Returns:
            One result for each of `output_names`, in that order.

        Raises:
            InvalidArgumentError: A name, a feed or a tensor of `out` does not match the model, or a node rejects its
                inputs.
            UnsupportedError: A node cannot run on inputs of these shapes or dtypes.
            OutOfMemoryError: The run does not fit in memory.
        """
        results, download, _ = self._start_run(output_names, input_feed, as_tensors, out)
        if download:
            download.finish()
        return results

    @in_context_scope
    def submit(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        *,
        as_tensors: bool = False,
        out: Mapping[str, Tensor] | None = None,
    ) -> Pending:
        """Start a `run` without waiting for the device. The feeds may be modified as soon as it returns.

        Args:
            output_names: As for `run`.
            input_feed: As for `run`.
            as_tensors: As for `run`.
            out: As for `run`.

        Returns:
            A `Pending`, whose `result()` returns the results of `run` or raises an error that the device found.

        Raises:
            GLBackendError: As for `run`.
        """
        results, download, error_checks = self._start_run(output_names, input_feed, as_tensors, out)
        return Pending(download or self.backend.start_read([], error_checks), results)

    def warm_up(self, shapes: InputShapes | Iterable[InputShapes]) -> None:
        """Compile programs and reserve memory for a range of input sizes, by running the model on inputs of ones.

        Args:
            shapes: The shape of each input by name, or a list of such dicts. A size may be a `range`, which is
                sampled; equal ranges on the same axis of several inputs vary together. An array in place of a shape
                is fed as it is. An input with a fixed shape may be omitted.

        Raises:
            GLBackendError: As for `run`, or if a shape is malformed.
        """
        for feeds in generate_warm_up_feeds(self._inputs, shapes, self.backend.programs.__len__):
            self.run(None, feeds)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens the same file again, on its own process's default backend."""
        if self._path is None:
            raise UnsupportedError("only a session that was opened from a file can be pickled")
        options = copy.copy(self._options) if isinstance(self._options, SessionOptions) else SessionOptions()
        if is_optimization_enabled(options) != self._optimize:  # the caller may have changed its options since the load
            levels = GraphOptimizationLevel
            options.graph_optimization_level = levels.ORT_ENABLE_ALL if self._optimize else levels.ORT_DISABLE_ALL
        return functools.partial(type(self), precision=self.precision), (self._path, options)

    def _start_run(
        self, names: Iterable[str] | None, feed: Mapping[str, Any], as_tensors: bool, out: Mapping[str, Tensor] | None
    ) -> tuple[list[Any], Download | None, ErrorChecks]:
        backend = self.backend
        executor, feeds = self._select_executor(feed)
        backend.check_ownership([x for x in feeds if isinstance(x, Tensor)])
        indices = self._get_output_indices(names)
        targets = {} if out is None else self._validate_targets(out)
        owned_outputs: set[Allocation] = set()
        check_count = backend.device_errors.check_count
        outputs = executor.run(feeds, owned_outputs if as_tensors else None)
        checks = backend.device_errors.get_checks_since(check_count)
        if backend.device_errors.is_active:
            checks = collect_checks([x.allocation for x in (*feeds, *outputs) if isinstance(x, Tensor)], checks)
        # These come first, since an output may be a view of a feed that is also a target.
        returned = [outputs[index] for index in indices if index not in targets]
        results, download = (
            (make_owned_tensors(backend, returned, owned_outputs), None)
            if as_tensors
            else download_outputs(backend, returned, checks)
        )
        if targets:
            write_outputs(backend, [(self._outputs[index].name, outputs[index], y) for index, y in targets.items()])
            remaining = iter(results)
            results = [targets[index] if index in targets else next(remaining) for index in indices]
        if checks:
            tensors = [y for y in (*results, *targets.values()) if isinstance(y, Tensor)]
            backend.device_errors.attach_checks([get_base(y).allocation for y in tensors], checks)
        return results, download, checks

    def _validate_targets(self, out: Mapping[str, Tensor]) -> dict[int, Tensor]:
        if not isinstance(out, Mapping) or not all(name in self._output_indices for name in out):
            actual = list(out) if isinstance(out, Mapping) else type(out).__name__
            raise InvalidArgumentError(
                f"out must be a dict of tensors with keys from {list(self._output_indices)}, not {actual}"
            )
        self.backend.check_ownership(out.values())
        return {self._output_indices[name]: tensor for name, tensor in out.items()}

    def _create_executor(self, graph: Graph) -> Executor:
        compile_graph_recursively(graph, self.backend, self._optimize, self.precision)
        return Executor(self.backend, graph)

    def _select_executor(self, input_feed: Mapping[str, Any]) -> tuple[Executor, list[TensorData]]:
        """Return the executor that takes these feeds, and the validated feeds in the order of its inputs."""
        overridden = [x for x in self._overridable if x.name in input_feed] if isinstance(input_feed, Mapping) else []
        feeds = validate_feeds(self._inputs + overridden, input_feed)
        if not overridden:
            return self.executor, feeds

        def create_executor() -> Executor:
            assert self._imported_graph is not None
            return self._create_executor(override_initializers(self._imported_graph, overridden))

        return self._override_executors.get_or_create(tuple(x.name for x in overridden), create_executor), feeds

    def _get_output_indices(self, output_names: Iterable[str] | None) -> Sequence[int]:
        if output_names is None:
            return range(len(self._outputs))
        is_collection = isinstance(output_names, Iterable) and not isinstance(output_names, str)
        names = list(output_names) if is_collection else output_names
        if not is_collection or not all(isinstance(name, str) and name in self._output_indices for name in names):
            valid_names = list(self._output_indices)
            raise InvalidArgumentError(f"output_names must be a list of names from {valid_names}, not {names!r}")
        return [self._output_indices[name] for name in names] or range(len(self._outputs))
