"""The tracer, which records the `functional` calls that a Python function makes."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, NoReturn

from numpy.typing import NDArray

from glbackend.core.spec import DType, Shape, Storage, TensorSpec, validate_dtype
from glbackend.core.tensor import Tensor
from glbackend.core.trace_scope import UNTRACED_READS
from glbackend.eager.calls import OpCall
from glbackend.eager.constants import Constant, ConstantRegistry
from glbackend.eager.operands import convert_to_array
from glbackend.eager.scalar import Number, Scalar, TracedScalar
from glbackend.eager.spec_inference import SpecInference
from glbackend.errors import InvalidArgumentError
from glbackend.ops.strided.convert_layout import CONVERT_LAYOUT
from glbackend.runtime.runtime import Runtime

ACTIVE_TRACE: ContextVar[Trace | None] = ContextVar("trace", default=None)


class SpecDependency(enum.IntEnum):
    """What the traced function has read of its tensors' specs. The trace holds for all arguments that agree in that."""

    NONE = 0
    TYPES = 1  # dtypes and ranks
    SIZES = 2


class TracedCall(NamedTuple):
    call: OpCall
    inputs: tuple[int, ...]
    outputs: range


class TracedTensor(Tensor):
    """The tracer for a tensor: a value of a trace with a shape and a dtype, but no data."""

    __slots__ = ("_storage", "keeps_packing", "trace", "value")

    def __init__(self, trace: Trace, value: int, storage: Storage, keeps_packing: bool = True) -> None:
        self.backend, self.trace, self.value = trace.backend, trace, value
        self._storage, self.keeps_packing = storage, keeps_packing

    @property
    def storage(self) -> Storage:
        return self._storage

    @property
    def spec(self) -> TensorSpec:  # type: ignore[override]
        return self.trace.read_spec(self.value, SpecDependency.SIZES)

    @property
    def dtype(self) -> DType:
        return self.trace.read_spec(self.value, SpecDependency.TYPES).dtype

    @property
    def ndim(self) -> int:
        return len(self.trace.read_spec(self.value, SpecDependency.TYPES).shape)

    def validate_shape(self, validate: Callable[[Shape], object]) -> None:
        """Call `validate` on the shape. Unless it raises, the trace serves other sizes, which a node must check."""
        try:
            validate(self.trace.read_spec(self.value, SpecDependency.TYPES).shape)
        except InvalidArgumentError:
            self.trace.dependency = SpecDependency.SIZES
            raise

    @property
    def allocation(self) -> NoReturn:  # type: ignore[override]
        raise InvalidArgumentError("a tensor inside a compiled function has no data; only `functional` can take it")


class Trace:
    """The calls of one run of a function, on values that are identified by their indices.

    Captured tensors become extra inputs, which each run reads; arrays become constants.
    """

    def __init__(self, backend: Runtime, spec_inference: SpecInference, constant_registry: ConstantRegistry) -> None:
        self.backend, self._spec_inference, self._constant_registry = backend, spec_inference, constant_registry
        self.inputs: list[int] = []
        self.extra_inputs: list[Tensor | tuple[Scalar, DType]] = []  # the inputs after the tensor arguments
        self.constants: dict[int, Constant] = {}
        self.calls: list[TracedCall] = []
        self.outputs: list[int] = []
        self.specs: dict[int, TensorSpec] = {}  # a call's are inferred only when they are read
        self.untraced_reads: list[Tensor] = []
        self.dependency = SpecDependency.NONE
        self._captured_values: dict[int, int] = {}  # by id
        self._value_count = self._inferred_call_count = 0

    def call_function(self, function: Callable[[], Any]) -> Any:
        """Call `function`, record its calls of `functional`, and raise if it writes into a tensor."""
        python_context = copy_context()
        python_context.run(ACTIVE_TRACE.set, self)
        python_context.run(UNTRACED_READS.set, self.untraced_reads)
        return python_context.run(function)

    def make_scalar_tracer(self, index: int, sample: Number) -> TracedScalar:
        """Return the tracer for the `Scalar` argument with this `index`."""
        return TracedScalar(sample, operator.itemgetter(index), self.add_constant)

    def add_scalar_input(self, scalar: TracedScalar, dtype: DType) -> TracedTensor:
        """Add an input of rank 0, which each call feeds with the value of `scalar` as `dtype`."""
        if scalar.add_constant != self.add_constant:
            raise InvalidArgumentError("a Scalar from inside one compiled function was kept and used in another")
        self.extra_inputs.append((scalar, dtype))
        return self.add_input(TensorSpec((), dtype))

    def add_constant(self, value: Any) -> TracedTensor:
        constant = self._constant_registry.capture_array(convert_to_array(value))
        index = self._add_value(TensorSpec(constant.array.shape, validate_dtype(constant.array.dtype)))
        self.constants[index] = constant
        return TracedTensor(self, index, "buffer")

    def add_input(self, spec: TensorSpec) -> TracedTensor:
        self.inputs.append(value := self._add_value(spec))
        return TracedTensor(self, value, spec.storage)

    def add_call(self, call: OpCall, operands: Sequence[Any]) -> list[Tensor]:
        inputs = tuple(map(self._get_value, operands))
        outputs = range(self._value_count, self._value_count + call.output_count)
        self._value_count = outputs.stop
        self.calls.append(TracedCall(call, inputs, outputs))
        keeps_packing = call.op == CONVERT_LAYOUT or (call.keeps_packing and all(map(_keeps_packing, operands)))
        return [TracedTensor(self, y, call.get_result_storage(operands), keeps_packing) for y in outputs]

    def add_output(self, x: Tensor | NDArray[Any] | Scalar) -> None:
        if not isinstance(x, Tensor):
            x = TracedTensor(self, self._get_value(x), "buffer")
        self.outputs.append(self._get_value(self.convert_output_layout(x)))

    def convert_output_layout(self, x: Tensor) -> Tensor:
        """Return `x` in the layout that an eager call gives it. Other nodes keep their kernels' preferred layouts."""
        return self.add_call(
            OpCall(CONVERT_LAYOUT, (("storage", x.storage), ("keep_packing", _keeps_packing(x)))), [x]
        )[0]

    def read_spec(self, value: int, dependency: SpecDependency) -> TensorSpec:
        """Return the spec of `value`, of which the function reads what `dependency` says."""
        self.dependency = max(self.dependency, dependency)
        if value not in self.specs:
            python_context = copy_context()
            python_context.run(UNTRACED_READS.set, None)  # lowering may upload and read tensors of its own
            try:
                python_context.run(self.backend.context.call, self._infer_specs, value)
            except Exception:
                self.dependency = SpecDependency.SIZES  # the function may catch an error that other sizes avoid
                raise
        return self.specs[value]

    def _infer_specs(self, last_value: int) -> None:
        specs = self.specs
        while last_value not in specs:
            call, inputs, outputs = self.calls[self._inferred_call_count]
            if self.dependency is not SpecDependency.SIZES and _has_size_dependent_types(call):
                self.dependency = SpecDependency.SIZES
            specs.update(zip(outputs, self._spec_inference.infer_specs(call, [specs[x] for x in inputs]), strict=True))
            self._inferred_call_count += 1

    def _add_value(self, spec: TensorSpec) -> int:
        self.specs[self._value_count] = spec
        self._value_count += 1
        return self._value_count - 1

    def _get_value(self, x: Any) -> int:
        if isinstance(x, TracedTensor):
            if x.trace is not self:
                raise InvalidArgumentError("a tensor from inside one compiled function was kept and used in another")
            return x.value
        if isinstance(x, TracedScalar):
            return self.add_scalar_input(x, x.default_dtype).value
        if not isinstance(x, Tensor):
            return self.add_constant(x).value
        if id(x) not in self._captured_values:
            if x.backend is not self.backend:
                raise InvalidArgumentError(f"{x!r} belongs to another backend than the compiled function")
            self.extra_inputs.append(x)
            self._captured_values[id(x)] = self.add_input(x.spec).value
        return self._captured_values[id(x)]


def _has_size_dependent_types(call: OpCall) -> bool:
    return call.has_execution or (call.op == "Squeeze" and dict(call.attributes)["axes"] is None)


def _keeps_packing(x: object) -> bool:
    return not isinstance(x, TracedTensor) or x.keeps_packing
