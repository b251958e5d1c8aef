"""Elementwise expressions that a GEMM kernel applies to its accumulators before it stores them."""

import functools
from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from glbackend.core.spec import FLOAT16, FLOAT32, DType, TensorSpec
from glbackend.core.tensor import Tensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.codegen import generate_function
from glbackend.executions.elementwise.elementwise import GLElementwise, infer_result_spec
from glbackend.executions.elementwise.expression import Expression, make_inputs
from glbackend.gl.device import Device
from glbackend.runtime.execution import Execution
from glbackend.runtime.runtime import Runtime
from glbackend.shader.params import Divisor, Param
from glbackend.shader.source import instantiate_template

# With a, b, a bias, y and the split-K partial sums, this fills the 8 bindings that every driver allows.
MAX_EPILOGUE_OPERANDS = 3

_ROW_INDEX = "divide(element, row_length)"

(IDENTITY,) = make_inputs(1)


class Epilogue(NamedTuple):
    """An epilogue bound to its operands: the tensors, uniforms and source that gemm/output.glsl needs."""

    reads: dict[str, Tensor]
    params: dict[str, Param]
    text: str
    accumulator_dtype: DType


class GemmExecution(Execution):
    """An execution of inputs [a, b, *operands] that computes `epilogue(gemm(a, b), *operands)`.

    An operand that is a scalar, one row, one column, or of the GEMM's shape is read in the same dispatch. With any
    other broadcast, the epilogue is a separate dispatch.
    """

    any_layout = True

    def __init__(self, backend: Runtime, epilogue: Expression | None) -> None:
        super().__init__(backend)
        if epilogue is not None and not isinstance(epilogue, Expression):
            raise InvalidArgumentError(f"epilogue must be an Expression or None, got {epilogue!r}")
        self.epilogue = epilogue

    @abstractmethod
    def infer_gemm_spec(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        """Return the spec of the result before the epilogue, in the layout that the kernel writes."""

    @abstractmethod
    def get_column_axis(self, a: TensorSpec, b: TensorSpec) -> int | None:
        """Return the negative index of the result's axis that is the GEMM's N dimension, if one is."""

    @abstractmethod
    def dispatch_gemm(self, a: Tensor, b: Tensor, y: Tensor, epilogue: Epilogue) -> None:
        """Record the dispatches that write `y`, which has the layout of `infer_gemm_spec`."""

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        if len(inputs) < 2 or (len(inputs) > 2 and self.epilogue is None):
            expected = "2" if self.epilogue is None else "at least 2"
            raise InvalidArgumentError(f"{type(self).__name__} takes {expected} inputs, got {len(inputs)}")
        dtypes = {inputs[0].dtype, inputs[1].dtype}
        is_mixed_precision = dtypes == {FLOAT16, FLOAT32} and self.epilogue is not None  # accumulates in float32
        if (len(dtypes) > 1 and not is_mixed_precision) or inputs[0].dtype.kind == "b":
            raise InvalidArgumentError(
                f"cannot multiply {inputs[0].dtype} by {inputs[1].dtype}: expected the same numeric dtype"
            )
        return [infer_result_spec(self.epilogue or IDENTITY, [self.infer_gemm_spec(*inputs[:2]), *inputs[2:]])]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        (a, b, *operands), (y,) = inputs, outputs
        gemm_spec, epilogue = self.infer_gemm_spec(a.spec, b.spec), self.epilogue or IDENTITY
        column_axis = self.get_column_axis(a.spec, b.spec)
        indices = [_get_operand_index(operand.spec, gemm_spec, column_axis) for operand in operands]
        if None in indices or y.shape != gemm_spec.shape:
            sums = self.scratch(gemm_spec)
            self.dispatch_gemm(a, b, sums, make_identity_epilogue(gemm_spec.dtype, self.backend.device))
            self.apply_all(GLElementwise(self.backend, epilogue), [sums, *operands], [y])
            return
        native_spec = gemm_spec._replace(dtype=y.dtype)
        result = y if y.spec == native_spec else self.scratch(native_spec)
        self.dispatch_gemm(a, b, result, self._bind_epilogue(epilogue, gemm_spec, operands, indices))
        if result is not y:
            self.copy(result, y)

    def _bind_epilogue(
        self, epilogue: Expression, gemm_spec: TensorSpec, operands: Sequence[Tensor], indices: Sequence[str | None]
    ) -> Epilogue:
        code = generate_function(epilogue, [gemm_spec.dtype, *(x.dtype for x in operands)], self.backend.device)
        reads = {
            f"x{operand_id}": self.convert(x, gemm_spec._replace(dtype=x.dtype) if index == "element" else None)
            for operand_id, (x, index) in enumerate(zip(operands, indices, strict=True), 1)
        }
        params = code.params
        if _ROW_INDEX in indices:
            params = {**params, "row_length": Divisor(gemm_spec.stored_shape[-1])}
        return Epilogue(reads, params, code.text + _generate_wrapper(tuple(indices)), gemm_spec.dtype)


def make_identity_epilogue(dtype: DType, device: Device) -> Epilogue:
    code = generate_function(IDENTITY, [dtype], device)
    return Epilogue({}, code.params, code.text + _generate_wrapper(()), dtype)


@functools.lru_cache(maxsize=1024)
def prepend_bias(epilogue: Expression | None, operand_count: int) -> Expression:
    """Return an epilogue that adds a bias and then applies `epilogue`. The bias becomes the first operand."""
    accumulator, bias, *operands = make_inputs(2 + operand_count)
    return (epilogue or IDENTITY).substitute([accumulator + bias, *operands])


def _get_operand_index(operand: TensorSpec, gemm_spec: TensorSpec, column_axis: int | None) -> str | None:
    """Return the GLSL index at which gemm/epilogue_operand.glsl reads `operand`, or None if it cannot."""
    if operand.size == 1:
        return "0"
    has_columns = column_axis is not None and len(operand.shape) >= -column_axis
    is_row = has_columns and operand.size == operand.shape[column_axis or 0] == gemm_spec.shape[column_axis or 0]
    # A bias stays a row even if the result has one row, so that its variant serves that size too.
    if not (is_row and operand.packing == 1) and operand.shape == gemm_spec.shape:
        return "element"
    if is_row:
        return "column"
    if column_axis is not None and has_columns:
        column_shape = list(gemm_spec.shape)
        column_shape[column_axis] = 1
        if [1] * (len(column_shape) - len(operand.shape)) + list(operand.shape) == column_shape:
            return _ROW_INDEX
    return None


@functools.cache
def _generate_wrapper(indices: tuple[str, ...]) -> str:
    """Generate `Operands`, `fetch_operands` and `apply_epilogue` for gemm/output.glsl."""
    names = [f"x{operand_id}" for operand_id in range(1, len(indices) + 1)]
    fetch_functions = "".join(
        instantiate_template("gemm/epilogue_operand.glsl", x=name, index=index, is_scalar=index in ("0", _ROW_INDEX))
        for name, index in zip(names, indices, strict=True)
    )
    members = "".join(f" {name}_t4 {name};" for name in names)
    loads = "".join(f", {name}_fetch(element, column, lane_count)" for name in names)
    arguments = "".join(f", operands.{name}" for name in names)
    return (
        f"{fetch_functions}struct Operands {{ int unused;{members} }};\n"  # a GLSL struct cannot be empty
        f"Operands fetch_operands(int element, int column, int lane_count) {{ return Operands(0{loads}); }}\n"
        f"y_t4 apply_epilogue(T4 sum, Operands operands) {{ return expression4(sum{arguments}); }}\n"
    )
