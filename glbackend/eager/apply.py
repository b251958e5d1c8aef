"""Applies an operator or an elementwise expression to operands: eagerly, or as a node of the active trace."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from glbackend.core.spec import DType
from glbackend.core.tensor import Tensor
from glbackend.eager.calls import LAYOUT_OPS, OpCall
from glbackend.eager.operands import convert_to_array
from glbackend.eager.scalar import Scalar, TracedScalar
from glbackend.eager.tracer import ACTIVE_TRACE, TracedTensor
from glbackend.errors import InvalidArgumentError
from glbackend.executions.elementwise.expression import Expression, make_inputs, make_literal
from glbackend.executions.elementwise.types import resolve_types
from glbackend.ops.elementwise.elementwise import ELEMENTWISE
from glbackend.runtime.runtime import Runtime
from glbackend.runtime.views import resolve_view

Operand = Tensor | ArrayLike | Scalar

_FLOAT_ATTRIBUTES = ("alpha", "epsilon")  # a float among sizes or axes would be silently truncated
_NUMBER_TYPES = (int, float, np.number, np.bool_)
_SEQUENCE_TYPES = (tuple, list, range, Iterator)
_ATOMIC_TYPES = frozenset([int, str, bool, type(None)])


def is_eager_tensor(x: object) -> TypeGuard[Tensor]:
    """Whether `x` is a tensor with data, and no function is being traced."""
    return isinstance(x, Tensor) and not isinstance(x, TracedTensor) and ACTIVE_TRACE.get() is None


def run_call(call: OpCall, operands: Sequence[Any]) -> list[Tensor]:
    """Add a node to the active trace, or else run `call` eagerly. Arrays among `operands` are uploaded."""
    if (trace := ACTIVE_TRACE.get()) is not None:
        return trace.add_call(call, operands)
    for first in operands:
        if isinstance(first, Tensor):
            break
    else:
        type_names = ", ".join(type(x).__name__ for x in operands) or "nothing"
        raise InvalidArgumentError(f"at least one operand must be a Tensor from backend.tensor(), not {type_names}")
    backend: Runtime = first.backend
    for x in operands:
        if type(x) is not Tensor or x.backend is not backend:
            break
    else:
        return backend.call(call, call.record, operands, True)
    inputs = []
    for x in operands:
        if not isinstance(x, Tensor):
            x = backend.tensor(convert_to_array(x))
        elif x.backend is not backend:
            backend.check_ownership([x])
        inputs.append(resolve_view(x))
    results = backend.call(call, call.record, inputs, True)
    if call.op not in LAYOUT_OPS:
        return results
    # If a result is an input that was a view, return the view and not its snapshot.
    pairs = zip(inputs, operands, strict=True)
    operands_by_allocation = {resolved.allocation: x for resolved, x in pairs if isinstance(x, Tensor)}
    return [operands_by_allocation.get(y.allocation, y) for y in results]


def apply_op(op: str, /, *operands: Operand | None, **attributes: Any) -> Tensor:
    """Apply a graph operator that has one output. Only its last operand may be None."""
    for name, value in attributes.items():
        if type(value) not in _ATOMIC_TYPES:
            attributes[name] = make_attribute_hashable(name, value)
    call = OpCall(op, tuple(attributes.items()))
    return run_call(call, operands[:-1] if len(operands) > 1 and operands[-1] is None else operands)[0]


def apply_expression(build: Callable[..., Expression], *operands: Operand) -> Tensor:
    """Apply `build(*expressions)` elementwise. Numbers among the operands become its literals."""
    tensors: list[Any] = []
    literal_keys: list[Any] = []
    for x in operands:
        if isinstance(x, Tensor) or not isinstance(x, _NUMBER_TYPES):
            if isinstance(x, Scalar):
                return apply_expression(build, *_resolve_scalars(build, operands))
            tensors.append(x)
            literal_keys.append(None)
        else:
            literal_keys.append((x, type(x), x or repr(x)))  # distinguishes 1 from 1.0, and 0.0 from −0.0
    return run_call(_make_expression_call(build, tuple(literal_keys)), tensors)[0]


def _resolve_scalars(build: Callable[..., Expression], operands: Sequence[Any]) -> list[Any]:
    """Replace each `Scalar` with its number, or in a trace with an input of the dtype that a number would take."""
    trace = ACTIVE_TRACE.get()
    operands = [
        x.value if isinstance(x, Scalar) and not (trace and isinstance(x, TracedScalar)) else x for x in operands
    ]
    if trace is None:
        return operands
    return [
        trace.add_scalar_input(x, _infer_scalar_dtype(build, operands, index)) if isinstance(x, TracedScalar) else x
        for index, x in enumerate(operands)
    ]


def _infer_scalar_dtype(build: Callable[..., Expression], operands: Sequence[Any], index: int) -> DType:
    """Return the dtype to which `build` converts a Python number that replaces `operands[index]`."""
    expressions, dtypes = [], []
    for operand_index, x in enumerate(operands):
        if isinstance(x, Scalar):
            # The placeholder values are distinct, so that their literals are not merged.
            expressions.append(make_literal(x.number_type(operand_index)))
        elif isinstance(x, _NUMBER_TYPES):
            expressions.append(make_literal(x))
        else:
            dtypes.append((x if isinstance(x, Tensor) else convert_to_array(x)).dtype)
            expressions.append(make_inputs(len(dtypes))[-1])
    expression = build(*expressions)
    literal_index = expression.terms.index(expressions[index].terms[0])
    return next(
        typed.arguments[term.arguments.index(literal_index)]
        for term, typed in zip(expression.terms, resolve_types(expression, tuple(dtypes)), strict=True)
        if literal_index in term.arguments
    )


@functools.lru_cache(maxsize=1024)
def _make_expression_call(build: Callable[..., Expression], literal_keys: tuple[Any, ...]) -> OpCall:
    """`literal_keys` has an entry for each operand: None for a tensor, or else a tuple that starts with the number."""
    inputs = iter(make_inputs(len(literal_keys)))
    expression = build(*(next(inputs) if key is None else make_literal(key[0]) for key in literal_keys))
    return OpCall(ELEMENTWISE, (("expression", expression),))


def make_attribute_hashable(name: str, value: Any) -> Any:
    """Return the value of the parameter `name` in a hashable form."""
    if type(value) in _ATOMIC_TYPES:
        return value
    if isinstance(value, _SEQUENCE_TYPES):
        items = tuple(value)
        if _ATOMIC_TYPES.issuperset(map(type, items)):
            return items
        return tuple([make_attribute_hashable(name, item) for item in items])
    if isinstance(value, np.ndarray):
        return make_attribute_hashable(name, value.tolist())
    if isinstance(value, Scalar):
        return make_attribute_hashable(name, value.value)
    is_invalid_float = isinstance(value, float | np.floating) and name not in _FLOAT_ATTRIBUTES
    if is_invalid_float or not isinstance(value, Hashable) or isinstance(value, Tensor):
        expected = "a number" if name in _FLOAT_ATTRIBUTES else "integers or a string"
        raise InvalidArgumentError(f"{name} cannot be {value!r}: expected {expected}")
    return value
