"""Evaluates an expression over broadcast tensors."""

import functools
from collections.abc import Sequence

from glbackend.core.spec import DType, Shape, TensorSpec, broadcast_shapes
from glbackend.core.strided_view import StridedView
from glbackend.core.tensor import Tensor
from glbackend.executions.elementwise.codegen import generate_function
from glbackend.executions.elementwise.expression import Expression, Term
from glbackend.executions.elementwise.types import resolve_types
from glbackend.executions.strided.map import record_map
from glbackend.runtime.execution import Execution
from glbackend.runtime.recorder import Recorder
from glbackend.runtime.runtime import Runtime
from glbackend.shader.accessors import get_glsl_vec4_type

MAX_INPUTS = 6  # with the output, within the 8 buffers and 8 images that every driver allows


class GLElementwise(Execution):
    """Evaluates an expression in one dispatch, with NumPy's broadcasting.

    The output has the layout of the first input that has its shape.
    """

    any_layout = True

    def __init__(self, backend: Runtime, expression: Expression) -> None:
        super().__init__(backend)
        self.expression = expression

    def output_specs(self, inputs: Sequence[TensorSpec]) -> list[TensorSpec]:
        return [infer_result_spec(self.expression, inputs)]

    def onResize(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        record_expression(self, self.expression, [StridedView.from_tensor(x) for x in inputs], *outputs)


def record_expression(recorder: Recorder, expression: Expression, inputs: Sequence[StridedView], y: Tensor) -> None:
    """Record the dispatch that writes `expression` of `inputs` to `y`."""
    dtypes = tuple([x.tensor.dtype for x in inputs])
    code = generate_function(expression, dtypes, recorder.backend.device)
    # An input that only supplies a dtype, as in cast_like, need not broadcast.
    used_indices = find_used_inputs(expression)
    record_map(
        recorder,
        "elementwise/elementwise.comp",
        {f"x{i}": x.broadcast_to(y.shape) for i, x in enumerate(inputs) if i in used_indices},
        y,
        defines={"HAS_64_BIT_INPUT": any(dtype.itemsize == 8 for dtype in dtypes)},
        params=code.params,
        snippets={"expression": code.text + _generate_adapter(dtypes, used_indices)},
    )


@functools.cache
def _generate_adapter(dtypes: tuple[DType, ...], used_indices: tuple[int, ...]) -> str:
    """Generate the struct and the functions through which elementwise/elementwise.comp calls the expression."""
    fields = "".join(f" {get_glsl_vec4_type(dtypes[i])} x{i};" for i in used_indices) or " int unused;"
    fetches = ", ".join(f"x{i}_fetch(vec4_index, index_map)" for i in used_indices) or "0"
    arguments = ", ".join(
        f"operands.x{i}" if i in used_indices else f"{get_glsl_vec4_type(dtype)}(0)" for i, dtype in enumerate(dtypes)
    )
    return (
        f"struct Operands {{{fields} }};\n"
        f"Operands fetch_operands(int vec4_index, IndexMap index_map) {{ return Operands({fetches}); }}\n"
        f"y_t4 compute_result(Operands operands) {{ return expression4({arguments}); }}\n"
    )


@functools.lru_cache(maxsize=1024)
def find_used_inputs(expression: Expression) -> tuple[int, ...]:
    """Return the indices of the inputs whose values, and not only dtypes, the result depends on."""
    return tuple(sorted({term.value for term in _find_live_terms(expression) if term.op == "input"}))


@functools.lru_cache(maxsize=1024)
def _find_live_terms(expression: Expression) -> list[Term]:
    """Return the terms whose values, and not only dtypes, the result depends on."""
    live_indices = {len(expression.terms) - 1}
    for index in range(len(expression.terms) - 1, -1, -1):
        if index in live_indices:
            term = expression.terms[index]
            live_indices.update(term.arguments[:1] if term.op == "cast_like" else term.arguments)
    return [expression.terms[index] for index in sorted(live_indices)]


def infer_result_spec(expression: Expression, inputs: Sequence[TensorSpec]) -> TensorSpec:
    used_inputs = [inputs[index] for index in find_used_inputs(expression)]
    shape = broadcast_shapes(get_literal_shape(expression), *[x.shape for x in used_inputs])
    dtype = resolve_types(expression, tuple([x.dtype for x in inputs]))[-1].result
    for x in used_inputs:
        if x.shape == shape:
            return x if x.dtype == dtype else x._replace(dtype=dtype)
    return TensorSpec(shape, dtype)


@functools.lru_cache(maxsize=1024)
def get_literal_shape(expression: Expression) -> Shape:
    """Return the broadcast shape of the literals, each of which has one element."""
    return (1,) * max(
        (int(term.value.rank) for term in _find_live_terms(expression) if term.op == "literal"), default=0
    )


def apply_expression(recorder: Recorder, *tensors: Tensor, expression: Expression) -> Tensor:
    """Record `expression` of `tensors` and return the result, which is an input if the expression is its identity."""
    execution = GLElementwise(recorder.backend, expression)
    terms = _find_live_terms(expression)
    if terms[0].op == "input" and len(terms) <= 2 and terms[-1].op in ("input", "cast", "cast_like"):
        x: Tensor = tensors[terms[0].value]
        if execution.output_specs([tensor.spec for tensor in tensors]) == [x.spec]:
            return x
    return recorder.apply(execution, *tensors)
