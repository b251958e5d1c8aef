"""Compiled functions: a cache of traced graphs, keyed by the arguments' specs and guarded by captured state."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from glbackend.compiler.precision.float16 import Precision, validate_precision
from glbackend.core.lru_cache import LRUCache
from glbackend.core.spec import DType
from glbackend.core.tensor import Tensor
from glbackend.eager.executors import ExecutorCache
from glbackend.eager.guards import Guards
from glbackend.eager.operands import convert_to_array
from glbackend.eager.pytree import (
    METHOD_CACHE_ATTRIBUTE,
    TreeSpec,
    collect_argument_objects,
    flatten_tree,
    unflatten_tree,
)
from glbackend.eager.scalar import Scalar
from glbackend.eager.spec_inference import SpecInference
from glbackend.eager.tracer import ACTIVE_TRACE, SpecDependency, Trace
from glbackend.errors import InvalidArgumentError
from glbackend.executor.executor import Executor
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.views import get_base, resolve_view

_MAX_CACHED_TRACES = 32
_MAX_SPECIALIZATIONS = 4  # a flag that alternates traces once for each value
_MAX_GUARD_ROOTS = 256


class _Program(NamedTuple):
    """The result of one trace. Traces with the same structure and constants share the executor."""

    executor: Executor
    extra_inputs: list[Tensor | tuple[Scalar, DType]]  # the graph's inputs after the tensor arguments
    size_feeds: list[NDArray[Any]]  # its last inputs
    result_tree: TreeSpec
    has_fixed_inputs: bool  # whether `extra_inputs` can be fed as they are
    is_constant_output: list[bool]


class _Specialization:
    """The programs that were traced for one state of the function's closure, globals and attributes."""

    def __init__(self, backend: Runtime, function: Callable[..., Any], precision: Precision) -> None:
        self.by_specs: LRUCache[_Program] = LRUCache(_MAX_CACHED_TRACES)
        self.for_any_sizes: LRUCache[_Program] = LRUCache(_MAX_CACHED_TRACES)
        self.spec_inference, self.executors = SpecInference(backend), ExecutorCache(backend, precision)
        self.guards = Guards([])
        self._function = function
        self._roots: dict[int, Any] = {}
        self._untraced_reads: dict[int, Tensor] = {}  # by the id of the allocation

    @property
    def root_count(self) -> int:
        return len(self._roots) + len(self._untraced_reads)

    def update_guards(self, objects: list[Any], untraced_reads: list[Tensor]) -> None:
        """Call it after a trace, so that the function's own side effects do not invalidate its programs."""
        old_root_count = self.root_count
        self._roots.update({id(x): x for x in (self._function, *objects)})
        self._untraced_reads.update({id(get_base(x).allocation): x for x in untraced_reads})
        if self.root_count > old_root_count or not self.guards.check_unchanged():
            self.guards = Guards(self._roots.values(), self._untraced_reads.values())


class CompiledFunction:
    """See `GLBackend.compile`."""

    def __init__(self, backend: Runtime, function: Callable[..., Any], precision: Precision) -> None:
        if not callable(function):
            raise InvalidArgumentError(f"function must be callable, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._backend, self._function = backend, function
        self._precision = validate_precision(precision)
        self._specializations: list[_Specialization] = []  # the most recently used first
        self._owner: type | None = None  # the class of which this is a method
        self._methods_by_id: LRUCache[CompiledFunction] = LRUCache(_MAX_CACHED_TRACES)

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner = owner

    def __get__(self, instance: Any, owner: type | None = None) -> Callable[..., Any]:
        """Bind like a function. Each instance has its own traces, in which `self` is captured."""
        if instance is None or not isinstance(self._function, types.FunctionType):
            return self
        if ACTIVE_TRACE.get() is not None:
            return types.MethodType(self._function, instance)
        attributes = getattr(instance, "__dict__", None)
        if not isinstance(attributes, dict):
            create = functools.partial(self._compile_method, instance)
            return self._backend.context.call(self._methods_by_id.get_or_create, id(instance), create)
        # The guards refer to the instance, so only a cache that the instance owns lets it be collected.
        cache = attributes.get(METHOD_CACHE_ATTRIBUTE)
        if cache is None or cache.instance is not instance:
            cache = attributes[METHOD_CACHE_ATTRIBUTE] = _MethodCache(instance)
        if self not in cache.methods:
            cache.methods[self] = self._compile_method(instance)
        method: CompiledFunction = cache.methods[self]
        return method

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if ACTIVE_TRACE.get() is not None:
            return self._function(*arguments, **keywords)
        if self._owner and arguments and isinstance(arguments[0], self._owner):  # as in `Base.forward(self, x)`
            method = self.__get__(arguments[0])
            if method is not self:
                return method(*arguments[1:], **keywords)
        backend = self._backend
        leaves: list[Any] = []
        try:
            tree = flatten_tree(arguments, leaves), flatten_tree(keywords, leaves) if keywords else None
        except RecursionError:
            raise InvalidArgumentError("an argument of a compiled function contains itself") from None
        specialization = self._find_specialization()
        # No cached key contains None, so a leaf that needs conversion or validation misses.
        specs = [x.spec if type(x) is Tensor and x.backend is backend else None for x in leaves]
        program = specialization.by_specs.get_if_present((tree, *specs)) if specialization else None
        if program and program.has_fixed_inputs:
            inputs = leaves + program.extra_inputs
            outputs: list[Any] = program.executor.run(inputs + program.size_feeds)
        else:
            program, inputs, outputs = backend.context.call(self._run_program, specialization, tree, leaves)
        # The caller may write into a result, so it must not share memory with an input, a constant or another result.
        allocations = [x.allocation for x in inputs]
        for index, is_constant in enumerate(program.is_constant_output):
            result: Tensor = outputs[index]
            if is_constant or result.allocation in allocations:
                outputs[index] = backend.allocate(result.spec)
                backend.copy(result, outputs[index])
            allocations.append(result.allocation)
        return outputs[0] if program.result_tree is None else unflatten_tree(program.result_tree, iter(outputs))

    def _compile_method(self, instance: Any) -> CompiledFunction:
        return CompiledFunction(self._backend, types.MethodType(self._function, instance), self._precision)

    def _find_specialization(self) -> _Specialization | None:
        specializations = self._specializations
        for specialization in specializations:
            if specialization.guards.check_unchanged():
                if specialization is not specializations[0]:
                    self._specializations = [specialization, *(x for x in specializations if x is not specialization)]
                return specialization
        return None

    def _run_program(
        self, specialization: _Specialization | None, tree: tuple[TreeSpec, TreeSpec], leaves: list[Any]
    ) -> tuple[_Program, list[Tensor], list[Any]]:
        """Run the program for these arguments, after tracing it if necessary. Return it, its inputs and outputs."""
        backend = self._backend
        tensors = [x if isinstance(x, Tensor) else backend.tensor(x) for x in leaves if not isinstance(x, Scalar)]
        backend.check_ownership(tensors)
        scalar_values = [x.value for x in leaves if isinstance(x, Scalar)]
        if specialization is None or specialization.root_count > _MAX_GUARD_ROOTS:
            other_specializations = [x for x in self._specializations if x is not specialization]
            specialization = _Specialization(backend, self._function, self._precision)
        else:
            other_specializations = None
        key = (tree, *[x.spec for x in tensors])
        program, results = specialization.by_specs.get_if_present(key), None
        if program is None:
            sharing_keys = self._make_sharing_keys(tree, tensors)
            program = next(filter(None, map(specialization.for_any_sizes.get_if_present, sharing_keys)), None)
            if program is not None:
                # A trace for these sizes raises the error where the function can catch it, and names the call.
                with contextlib.suppress(InvalidArgumentError):
                    results = self._feed_program(program, tensors, scalar_values)
            if results is None:
                program = self._trace_program(specialization, tree, leaves, tensors, sharing_keys)
        assert program is not None
        specialization.by_specs.get_or_create(key, lambda: program)
        if other_specializations is not None:
            self._specializations = [specialization, *other_specializations][:_MAX_SPECIALIZATIONS]
        return program, *(results or self._feed_program(program, tensors, scalar_values))

    def _feed_program(
        self, program: _Program, tensors: list[Tensor], scalar_values: list[Any]
    ) -> tuple[list[Tensor], list[Any]]:
        """Run `program`, and return its tensor inputs and its outputs."""
        inputs = list(map(resolve_view, tensors))
        for source in program.extra_inputs:
            if not isinstance(source, Tensor):
                scalar, dtype = source
                source = self._backend.tensor(convert_to_array(scalar.evaluate(scalar_values), dtype))
            inputs.append(resolve_view(source))
        return inputs, program.executor.run([*inputs, *program.size_feeds])

    def _make_sharing_keys(self, tree: tuple[TreeSpec, TreeSpec], tensors: list[Tensor]) -> list[Hashable]:
        """Return the keys in `for_any_sizes` of a trace with `SpecDependency.NONE`, and of one with `TYPES`."""
        storages, dtypes = tuple([x.storage for x in tensors]), tuple([x.dtype for x in tensors])
        return [
            (tree, storages, dtypes if self._precision == "fp16" else None),  # only that pass reads dtypes
            (tree, storages, dtypes, tuple([x.ndim for x in tensors])),
        ]

    def _trace_program(
        self,
        specialization: _Specialization,
        tree: tuple[TreeSpec, TreeSpec],
        leaves: list[Any],
        tensors: list[Tensor],
        sharing_keys: list[Hashable],
    ) -> _Program:
        objects = [x for spec in tree for x in collect_argument_objects(spec)]
        trace = Trace(self._backend, specialization.spec_inference, specialization.executors.constant_registry)
        inputs = _add_inputs(trace, leaves, tensors)
        outputs: list[Any] = []
        arguments, keywords = unflatten_tree(tree[0], inputs), unflatten_tree(tree[1], inputs) if tree[1] else {}
        returned = trace.call_function(lambda: self._function(*arguments, **keywords))
        result_tree = flatten_tree(returned, outputs)
        for y in outputs:
            trace.add_output(y)

        def create_program() -> _Program:
            executor, array_feeds, size_feeds = specialization.executors.compile_trace(trace)
            extra_inputs = [*trace.extra_inputs, *array_feeds]
            has_fixed_inputs = all(type(x) is Tensor for x in extra_inputs)
            is_constant_output = [y.is_shape_derived for y in executor.graph.outputs]
            return _Program(executor, extra_inputs, size_feeds, result_tree, has_fixed_inputs, is_constant_output)

        if trace.dependency is SpecDependency.SIZES:
            program = create_program()
        else:
            program = specialization.for_any_sizes.get_or_create(sharing_keys[trace.dependency], create_program)
        specialization.update_guards(objects, trace.untraced_reads)
        return program


class _MethodCache:
    """The compiled methods of `instance`. A pickle or a deep copy of it is empty."""

    __slots__ = ("instance", "methods")

    def __init__(self, instance: Any = None) -> None:
        self.instance = instance
        self.methods: dict[CompiledFunction, CompiledFunction] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _MethodCache, ()


def _add_inputs(trace: Trace, leaves: list[Any], tensors: list[Tensor]) -> Iterator[Any]:
    """Return the tracer for each leaf. `tensors` has an entry for each leaf that is not a `Scalar`."""
    tensor_tracers = iter([trace.add_input(x.spec) for x in tensors])
    scalars = [x for x in leaves if isinstance(x, Scalar)]
    scalar_tracers = iter([trace.make_scalar_tracer(index, x.value) for index, x in enumerate(scalars)])
    return (next(scalar_tracers if isinstance(x, Scalar) else tensor_tracers) for x in leaves)
